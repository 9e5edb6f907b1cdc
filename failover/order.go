package failover

import (
	"time"

	"github.com/rota/rota/job"
)

// Order is an operator's request to a shard's owner, who alone may write its
// record. The write that carries an order out also deletes it.
type Order struct {
	Kind OrderKind `json:"kind"`
	// Run is the ScheduledAt that a Kill is aimed at, so that a late order
	// cannot hit a later run.
	Run time.Time `json:"run,omitzero"`
	// Revision is that of the stored order; 0 means that there is none.
	Revision int64 `json:"-"`
}

// OrderKind says what an Order asks for.
type OrderKind string

const (
	// Kill fails a run that is going, waiting for a retry, or parked.
	Kill OrderKind = "kill"
	// Unpark gives a parked run a fresh set of recoveries.
	Unpark OrderKind = "unpark"
	// Reset drops the named run and restarts the shard's windows from the present.
	Reset OrderKind = "reset"
)

// obey carries out an order on a shard with no handler running.
func (s *Shard) obey(env *Env) {
	r, rules := &s.record, env.Rules
	switch env.Order.Kind {
	case Kill:
		if r.Pinned() && r.Next.Equal(env.Order.Run) {
			s.close(rules, env.Now, Attempt{Outcome: Failed, Error: job.ErrKilled.Error()}, nil)
		}
	case Unpark:
		if r.Guilty() {
			r.Suspicion, r.Builds, r.NotBefore = Suspicion{}, "", time.Time{}
		}
	case Reset:
		if r.Errand != nil {
			s.close(rules, env.Now, Attempt{Outcome: Failed, Error: "the shard was reset"}, nil)
		}
		now := env.Now.Truncate(tick)
		r.breakTally()
		r.Since, r.After, r.Suspicion = earliest(r.Since, now), now, Suspicion{}
		s.dropRun()
		s.name(rules)
	}
	r.Obeyed, s.orderToDelete, s.dirty = env.Order.Revision, true, true
}

// InHand reports whether the named run may be going, or waits to go again.
func (r *Record) InHand(now time.Time) bool {
	return r.Pinned() || !r.Started.IsZero() || r.State == Ready && !r.Next.After(now)
}
