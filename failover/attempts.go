package failover

import (
	"errors"
	"time"

	"github.com/rota/rota/job"
)

// StuckAfter is how long a cancelled handler has to return before it shows as stuck.
const StuckAfter = 2 * time.Second

// Attempts is what is stored of the attempts at one run, whether of a job or of a task.
// Its methods are the one policy for retries and crashes. The zero value is a run that has not begun.
type Attempts struct {
	// MayHaveStarted means that an attempt was interrupted, or that its node died. The next gets Run.Recovered.
	MayHaveStarted bool `json:"doubt,omitempty"`
	// Failed counts the attempts that returned an error.
	Failed int `json:"failed,omitempty"`
	// Checkpoint is the last that any attempt saved.
	Checkpoint Bytes `json:"checkpoint,omitempty"`
	Suspicion
}

// Begun reports whether a handler may have seen the run in an attempt that has ended.
func (a Attempts) Begun() bool { return a.MayHaveStarted || a.Failed > 0 }

// Outcome says what the end of the present attempt means for the run.
func (a Attempts) Outcome(spec *job.Spec, e Ending) job.Outcome {
	switch {
	case e.Err == nil:
		return job.Succeeded
	case errors.Is(e.Cause, job.ErrKilled), errors.Is(e.Cause, job.ErrOverrun):
		return job.Failed
	case errors.Is(e.Cause, job.ErrShutdown), errors.Is(e.Cause, job.ErrLeaseLost), e.Yielded():
		return job.Interrupted
	case a.Failed < spec.Retries && !job.IsPermanent(e.Err):
		return job.Retrying
	default:
		return job.Failed
	}
}

// RetryAt returns when the next attempt may start if the present one fails now. Random is in [0, 1).
func (a Attempts) RetryAt(spec *job.Spec, now time.Time, random float64) time.Time {
	return now.Add(spec.Backoff.Wait(a.Failed+1, random))
}

// Returned accounts for an attempt whose handler has returned.
func (a *Attempts) Returned(e Ending, outcome job.Outcome) {
	a.Alone, a.Newest = false, false
	switch outcome {
	case job.Retrying:
		a.Failed++
	case job.Interrupted:
		a.MayHaveStarted = true
		// A run that has lasted until a hand-over is no longer a suspect. Otherwise one that
		// never ends would collect unrelated crashes for ever.
		if !errors.Is(e.Cause, job.ErrLeaseLost) {
			a.Suspicion = Suspicion{}
		}
	}
}

// Crashed accounts for the death of the process during an attempt. It returns when the next
// may start, or zero for at once. Random is in [0, 1).
func (a *Attempts) Crashed(now time.Time, random float64) (notBefore time.Time) {
	a.MayHaveStarted, a.Suspicion = true, a.AfterCrash()
	if a.Isolated() {
		notBefore = now.Add(RecoveryBackoff.Wait(1, random))
	}
	return notBefore
}

// Describe fills in the fields of the next attempt's Run that follow from those before it.
func (a Attempts) Describe(run *job.Run) {
	run.Attempt, run.Recovered, run.Checkpoint = a.Failed+1, a.MayHaveStarted, string(a.Checkpoint)
}
