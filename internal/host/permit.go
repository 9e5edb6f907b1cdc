package host

import (
	"context"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// Phase is how far a node has come from start to stop. It only moves forward.
type Phase uint8

const (
	// Created means that the node has not been run.
	Created Phase = iota
	// Serving is the only phase in which runs start.
	Serving
	// Draining lets runs in progress finish, and asks them to yield.
	Draining
	// Cancelling follows the drain timeout. Runs are cancelled, but can still save a checkpoint.
	Cancelling
	// Abandoning means that checkpoints no longer wait for etcd.
	Abandoning
	// Stopped means that Run has returned.
	Stopped
)

// Permit says what a node may do at present. It is immutable: the node publishes a new one
// for each change, so a reader never sees half of one.
type Permit struct {
	// Session is nil between leases. Its Guard says until when the permit is valid.
	Session Session
	Phase   Phase
	// Drained means that an operator has told the node to take no shards.
	Drained bool
	// Standby means that the node waits for a migration of the storage format.
	Standby bool
	// BroadcastsReady means that the node has read the pauses and overrides of its
	// broadcasts, or has given up waiting for them.
	BroadcastsReady bool
	// Alive reports whether a node is registered. It may be out of date.
	Alive func(node string) bool
}

// Refusal says why the node takes no shards, or returns "" if it does.
func (p *Permit) Refusal() string {
	switch {
	case p.Phase >= Draining:
		return "shutting down"
	case p.Drained:
		return "drained by an operator"
	default:
		return ""
	}
}

// Connected reports whether the node has a lease that is sure to hold.
func (p *Permit) Connected() bool { return p.Session != nil && p.Session.Guard().Holds(time.Now()) }

// Session is the part of a [store.Session] that shards and queues use.
type Session interface {
	ID() string
	Guard() failover.Guard
	Context() context.Context
	End()

	MayAcquire() bool
	Shard(id store.ShardID, generation int64, shards int) Record
	FanOut(store.FanOut) error

	MirrorShard(job string, parsed *jobstate.Parsed, record scheduler.Record, history []scheduler.HistoryEntry, done func())
	PutBroadcastStart(ctx context.Context, job string, start scheduler.BroadcastStart) error
	RemoveBroadcastStart(ctx context.Context, job string) error
	ClearBroadcastStarts(ctx context.Context, job string) error

	FollowTasks(ctx context.Context, queue string, partition int, sink store.HintSink)
	LoadTasks(ctx context.Context, ids ...store.TaskID) ([]store.StoredTask, error)
	StoreTasks(patience time.Duration, writes ...store.TaskWrite) ([]int64, error)
	ReportQueues(map[string]store.QueueReport) error
}

// Record is a session's handle on one shard's record; see [store.Shard].
type Record interface {
	Load(alive func(node string) bool, done func(store.StoredShard))
	Store(w *scheduler.Write, done func(revision int64, why scheduler.Refusal))
	TokenBase() int64
}
