package failover

import "github.com/rota/rota/job"

// Repeat says whether a run's work may have been done before the attempt that
// succeeded. Such an attempt may have found nothing to do, and so left no result.
type Repeat string

// The zero Repeat is a first attempt.
const (
	Retried   Repeat = "retried"
	Recovered Repeat = "recovered"
)

// RepeatOf returns the Repeat of an attempt.
func RepeatOf(recovered bool, attempt int) Repeat {
	switch {
	case recovered:
		return Recovered
	case attempt > 1:
		return Retried
	default:
		return ""
	}
}

// Repeats reports whether runs with this cause are made for a time that may have run before.
func Repeats(cause job.Cause) bool { return cause == job.Rerun || cause == job.Backfill }
