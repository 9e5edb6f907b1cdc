package scheduler

import (
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

// Command is an operator's request to a shard's owner, who alone may write its
// record. The write that carries a command out also deletes it.
type Command struct {
	Kind CommandKind `json:"kind"`
	// Run is the ScheduledAt that a Kill is aimed at, so that a late command
	// cannot hit a later run.
	Run time.Time `json:"run,omitzero"`
	// Revision is that of the stored command; 0 means that there is none.
	Revision int64 `json:"-"`
}

// CommandKind says what a Command asks for.
type CommandKind string

const (
	// Kill fails a run that is running, waiting for a retry, or parked.
	Kill CommandKind = "kill"
	// Unpark gives a parked run a fresh set of recoveries.
	Unpark CommandKind = "unpark"
	// Reset drops the pending run and restarts the shard's windows from the present.
	Reset CommandKind = "reset"
)

// applyCommand carries out a command on a shard with no handler running.
func (s *Shard) applyCommand(env *Env) {
	r, parsed := &s.record, env.Job
	switch env.Command.Kind {
	case Kill:
		if r.Pinned() && r.Next.Equal(env.Command.Run) {
			s.close(parsed, env.Now, Attempt{Outcome: job.Failed, Error: job.ErrKilled.Error()}, nil)
		}
	case Unpark:
		if r.CrashedTooOften() {
			r.Suspicion, r.Builds, r.NotBefore = failover.Suspicion{}, "", time.Time{}
		}
	case Reset:
		if r.Requested != nil {
			s.close(parsed, env.Now, Attempt{Outcome: job.Failed, Error: "the shard was reset"}, nil)
		}
		now := env.Now.Truncate(jobstate.Resolution)
		r.pinRecentEnd()
		r.Since, r.After, r.Suspicion = timeutil.Earliest(r.Since, now), now, failover.Suspicion{}
		s.dropRun()
		s.chooseNext(parsed)
	}
	r.LastCommand, s.commandToDelete, s.dirty = env.Command.Revision, true, true
}

// InProgress reports whether the pending run may be running, or waits for another attempt.
func (r *Record) InProgress(now time.Time) bool {
	return r.Pinned() || !r.Started.IsZero() || r.State == Ready && !r.Next.After(now)
}
