package failover

import (
	"errors"
	"strings"
	"time"

	"github.com/rota/rota/job"
)

// Ending is how a handler returned.
type Ending struct {
	// Err is what it returned.
	Err error
	// Cause is why its context was cancelled, if it was.
	Cause error
	// Asked means that it was asked to yield.
	Asked bool
	// Result is nil unless it set one.
	Result *Bytes
	// Stored, if set, is stored in place of the error's own text.
	Stored string
}

// maxError is how much of an error's text is stored.
const maxError = 2 << 10

// Outcome decides what the ending means for a run that may have this many more attempts.
func (e Ending) Outcome(retriesLeft int) Outcome {
	switch {
	case e.Err == nil:
		return Succeeded
	case errors.Is(e.Cause, job.ErrKilled), errors.Is(e.Cause, job.ErrOverrun):
		return Failed
	case errors.Is(e.Cause, job.ErrShutdown), errors.Is(e.Cause, job.ErrLeaseLost), e.yielded():
		return Interrupted
	case retriesLeft > 0 && !job.IsPermanent(e.Err):
		return Retrying
	default:
		return Failed
	}
}

func (e Ending) yielded() bool { return e.Asked && errors.Is(e.Err, job.ErrYield) }

// Text returns the error as it is stored, with its cause in front.
func (e Ending) Text() string {
	if e.Err == nil || e.Stored != "" {
		return e.Stored
	}
	text := e.Err.Error()
	if e.Cause != nil && !errors.Is(e.Err, e.Cause) {
		text = e.Cause.Error() + ": " + text
	}
	return strings.ToValidUTF8(text[:min(len(text), maxError)], "\uFFFD")
}

// Ended tells the shard that the handler of its run has returned.
func (s *Shard) Ended(rules *Rules, now time.Time, ending Ending) Outcome {
	rules = rules.For(s.index)
	r, started, outOfTime := &s.record, s.active.started, s.active.lastTurnOver(now)
	s.active, s.dirty = active{}, true
	attempt := Attempt{
		Outcome: ending.Outcome(rules.Spec.Retries - r.Failed),
		Started: started.Truncate(time.Microsecond),
		Took:    max(0, now.Sub(started)),
		Error:   ending.Text(),
	}
	var retryAt time.Time
	switch {
	case attempt.Outcome == Interrupted && rules.Spec.AtMostOnce && !ending.yielded():
		attempt.Outcome = Lost
	case attempt.Outcome == Interrupted && ending.yielded() && ending.Cause == nil && outOfTime && rules.resizeUnderWay():
		attempt.Outcome, attempt.Error = Lost, reasonResized
	case attempt.Outcome == Retrying:
		retryAt = now.Add(rules.Spec.Backoff.Wait(r.Failed+1, rules.scatter(s.index, now.UnixNano())))
		if overrun := s.overrunAt(rules, started); !overrun.IsZero() && !retryAt.Before(overrun) {
			attempt.Outcome = Failed
		}
	}

	r.refundTry()
	r.Last, r.State, r.Started = attempt, Held, time.Time{}
	r.Suspicion = r.afterReturn(ending, attempt.Outcome)
	if !r.Suspect() {
		r.Builds = ""
	}
	switch attempt.Outcome {
	case Interrupted:
		r.Doubt = true
	case Retrying:
		r.Failed++
		r.NotBefore = retryAt
	default:
		scheduled := r.Errand == nil
		if s.close(rules, now, attempt, ending.Result); scheduled {
			s.skipOverrun(rules, now, attempt.Took)
		}
	}
	return attempt.Outcome
}

// skipOverrun applies CatchUpNone to the fires that the closed run sat on. A
// short run that merely started late has not overrun.
func (s *Shard) skipOverrun(rules *Rules, now time.Time, took time.Duration) {
	r := &s.record
	if rules.Spec.CatchUp != job.CatchUpNone || rules.Spec.CancelOverrun || took < r.Next.Sub(r.Since) {
		return
	}
	if now = now.Add(-rules.jitter(s.index)); !r.Next.After(now) {
		s.skip(rules, now, reasonOverrun)
	}
}

// overrunAt returns when CancelOverrun ends an attempt that began at the given
// time, or zero. Even a late attempt gets until the next fire.
func (s *Shard) overrunAt(rules *Rules, started time.Time) time.Time {
	if !rules.Spec.CancelOverrun || rules.Delayed() || s.record.Errand != nil {
		return time.Time{}
	}
	jitter := rules.jitter(s.index)
	fire := rules.FireAfter(latest(s.record.Next, started.Add(-jitter)))
	if fire.IsZero() {
		return fire
	}
	return fire.Add(jitter)
}
