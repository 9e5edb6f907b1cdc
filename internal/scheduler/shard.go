package scheduler

import (
	"slices"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/window"
)

// Shard is one node's side of one shard, for one lease and one generation. It is
// not safe for concurrent use. Call Step after every event and change of Env.
type Shard struct {
	index     int
	ownership failover.Ownership
	// record is as last read until the shard is owned. From then on it is the
	// truth, and etcd's copy equals it unless dirty is set or a write is in progress.
	record Record
	dirty  bool
	// history is yet to be stored. The write in progress has its first sentHistory entries.
	history     []HistoryEntry
	sentHistory int
	// changes and sentChanges are the same for changes to open windows.
	changes     []window.Change
	sentChanges int
	// receipt is yet to be stored, and sentReceipt says whether that write carries it.
	// No run starts before the last one's end is stored, so there is at most one.
	receipt     *Receipt
	sentReceipt bool
	// node is the owner's NodeID, and recentNamesNode says whether record.Recent has that yet.
	node            string
	recentNamesNode bool
	// lastWasRequested means that the last run was a requested one. requestedUnstored means that the
	// pending run is a requested one that no write has stored yet.
	lastWasRequested, requestedUnstored bool

	// chosenAt is the job revision that record.Next follows. sent is the one that the
	// last write compared, and refused one that is known to be out of date.
	chosenAt, sent, refused int64
	// commandToDelete means that the command in record.LastCommand is still stored.
	commandToDelete bool

	// latenessChecked is when catchUp last decided to keep the pending run.
	latenessChecked time.Time
	// queued means that the pending run has been waiting for a slot.
	queued bool
	// starting means that the run starts as soon as the write in progress has landed.
	starting bool
	lag      lag
	active   active
}

// NewShard returns a shard that knows nothing yet.
func NewShard(index int) Shard { return Shard{index: index, refused: -1} }

// Step decides what to do next. At most one read or write is in progress, and no
// run starts while one is.
func (s *Shard) Step(env *Env) Action {
	if own := env.Job.ForShard(s.index); own != env.Job {
		env = new(*env)
		env.Job = own
	}
	if !s.ownership.Busy() {
		s.lag.answered(env.Now)
	}
	switch {
	case s.active.running:
		return s.supervise(env)
	case s.ownership.Busy():
		return Action{}
	case !s.Owned():
		return s.acquire(env)
	case s.refused == env.Job.Revision:
		return Action{}
	default:
		return s.advance(env)
	}
}

// Owned reports whether the node owns the shard.
func (s *Shard) Owned() bool { return s.ownership.Owned() }

// Idle reports whether the shard is neither owned nor about to be.
func (s *Shard) Idle() bool { return !s.Owned() && !s.ownership.Busy() }

// Dirty reports whether the shard knows something that no write has taken yet.
func (s *Shard) Dirty() bool { return s.dirty }

// Saved reports whether etcd holds all that the shard knows.
func (s *Shard) Saved() bool { return !s.dirty && !s.ownership.Busy() }

// Record returns the shard's record. The caller must not change or keep it.
func (s *Shard) Record() *Record { return &s.record }

// Stale says that the stored record may have changed, or its owner may have gone.
func (s *Shard) Stale() { s.ownership.Stale() }

// Loaded delivers the stored record; a revision of 0 means that there is none.
func (s *Shard) Loaded(record Record, revision int64) {
	// These happen only in keys copied from another etcd. All new requests and commands would look old.
	if record.Served.Revision > revision {
		record.Served = Cursor{}
	}
	if record.LastCommand > revision {
		record.LastCommand = 0
	}
	s.record = record
	s.ownership.Loaded(revision)
}

// Unreadable says that the stored record is corrupt. The shard waits for Stale.
func (s *Shard) Unreadable() { s.ownership.Unreadable() }

// reset drops all that only an owner knows, after a release or a failed attempt to acquire.
func (s *Shard) reset() {
	*s = Shard{index: s.index, ownership: s.ownership, record: s.record, refused: s.refused}
}

// Stored says that the write landed. If it acquired the shard, that is now held with this token.
func (s *Shard) Stored(token int64) {
	if s.ownership.Stored() {
		s.record.Token = token
	}
	if !s.Owned() {
		s.reset()
		return
	}
	s.commandToDelete, s.requestedUnstored = false, false
	s.history = s.history[s.sentHistory:]
	if len(s.history) == 0 {
		s.history = nil
	}
	s.changes = slices.Clone(s.changes[s.sentChanges:])
	if s.sentReceipt {
		s.receipt = nil
	}
}

// Refused says that the write did not land, and never will.
func (s *Shard) Refused(why Refusal) {
	if why == JobChanged {
		s.refused = s.sent
	}
	s.ownership.Refused(why == OwnerAlive)
	if !s.Owned() {
		s.reset()
		return
	}
	s.dirty, s.commandToDelete = true, s.commandToDelete && why != CommandChanged
	s.withdrawRequested()
}

// write stores the record as it now is.
func (s *Shard) write(env *Env) Action {
	w := spareWrites.Get().(*Write)
	w.Record, w.History, w.Receipt, w.IfJob = s.record, s.history, s.receipt, env.Job.Revision
	w.Windows, s.sentChanges = s.changes, len(s.changes)
	if s.commandToDelete {
		w.IfCommand = s.record.LastCommand
	}
	s.dirty, s.sent, s.sentHistory = false, w.IfJob, len(s.history)
	s.starting, s.lag.sent, s.sentReceipt = false, env.Now, s.receipt != nil
	s.ownership.StartWrite(s.record.Owner == "")
	return Action{Kind: Store, Write: w}
}
