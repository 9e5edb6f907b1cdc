package failover

import (
	"time"

	"github.com/rota/rota/job"
)

const (
	// isolateAfter is how many crashes a run or task may see before it is isolated.
	isolateAfter = 2
	// MaxRecoveries is the most crashes that may count against a run or task. With one more it is stopped.
	MaxRecoveries = 3
)

// RecoveryBackoff gives the wait before each recovery but the first. Other runs' first recoveries start
// during that wait, and so do not begin in the middle of an isolated run.
var RecoveryBackoff = job.Backoff{Min: 2 * time.Second}

// Suspicion is what crashes have shown about a job's run or a task. A run that was in
// progress during a crash is a suspect. After two crashes it is isolated, as [Suspects]
// describes. It is stopped after two more in a row during which it was the only suspect
// running in its process.
type Suspicion struct {
	// Crashes counts the first two crashes, and then those in a row that it saw alone.
	Crashes int `json:"crashes,omitempty"`
	// Uncounted is how many other crashes it saw.
	Uncounted int `json:"uncounted,omitempty"`
	// Alone means that no other suspect has run in the process since this attempt began.
	// It is cleared in etcd before another starts.
	Alone bool `json:"alone,omitempty"`
	// Newest means that no other suspect started after this attempt. That makes it the
	// likeliest cause of a crash, so it is then tried first.
	Newest bool `json:"newest,omitempty"`
	// Carried means that the crashes were seen by the runs before this one, which are not
	// recovered: those of an at-most-once job or a broadcast.
	Carried bool `json:"carried,omitempty"`
}

// Overlap says which other suspects have run in the process during an attempt.
type Overlap struct {
	// Earlier ones started before it, and Later ones start after it.
	Earlier, Later bool
}

// Seen returns how many crashes the run was in progress during.
func (s Suspicion) Seen() int { return s.Crashes + s.Uncounted }

// Suspect reports whether the run must ask [Suspects] before it starts.
func (s Suspicion) Suspect() bool { return s.Crashes > 0 }

// Isolated reports whether the run waits for other suspects.
func (s Suspicion) Isolated() bool { return s.Crashes >= isolateAfter }

// CrashedTooOften reports whether the run has crashed its process too often to be tried again.
func (s Suspicion) CrashedTooOften() bool { return s.Crashes > MaxRecoveries }

// During returns what to store while an attempt is in progress.
func (s Suspicion) During(o Overlap) Suspicion {
	s.Newest = s.Isolated() && !o.Later
	s.Alone = s.Newest && !o.Earlier
	return s
}

// Blamed reports whether a crash during this attempt counts against it. A Carried suspect starts when its
// schedule says, so beside a long-running suspect it is never Alone. For it, being Newest is enough.
func (s Suspicion) Blamed() bool { return s.Alone || s.Carried && s.Newest }

// AfterCrash accounts for the death of the process during an attempt.
func (s Suspicion) AfterCrash() Suspicion {
	switch {
	case s.Blamed() || !s.Isolated():
		s.Crashes++
	case s.CrashedTooOften():
		s.Uncounted++
	default:
		// Another suspect may have caused this crash, and so the one before it too.
		s.Crashes, s.Uncounted = isolateAfter, s.Seen()+1-isolateAfter
	}
	s.Alone = false
	return s
}
