package scheduler

import (
	"time"

	"github.com/rota/rota/failover"
)

// BroadcastStart is what a node stores before a run of a broadcast that is its first, or a
// suspect. A broadcast that keeps killing its process does so in those runs.
type BroadcastStart struct {
	failover.Suspicion
	Builds  string    `json:"builds,omitempty"`
	Started time.Time `json:"started"`
}

// Unproven reports whether a broadcast's next run must be stored as started first.
func (r *Record) Unproven() bool { return r.Fresh || r.Suspect() }

// BroadcastStart returns what etcd must hold for a broadcast with this record, or zero for nothing.
func (r *Record) BroadcastStart() BroadcastStart {
	if !r.Unproven() || r.Started.IsZero() {
		return BroadcastStart{}
	}
	return BroadcastStart{r.Suspicion, r.Builds, r.Started}
}

// Inherit gives a broadcast that is not running the suspicion of the runs that dead nodes
// had started. Nodes that die together count once.
func (s *Shard) Inherit(dead []BroadcastStart) {
	r := &s.record
	r.Suspicion, r.Builds, s.dirty = failover.Suspicion{}, "", true
	for _, start := range dead {
		crashed := Record{Pending: Pending{Suspicion: start.Suspicion, Builds: start.Builds, Started: start.Started}}
		crashed.countCrash()
		if crashed.Seen() > r.Seen() || crashed.Seen() == r.Seen() && crashed.Crashes > r.Crashes {
			r.Suspicion, r.Builds = crashed.Suspicion, crashed.Builds
			r.Carried = true
		}
	}
}
