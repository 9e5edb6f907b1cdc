package scheduler

import (
	"sync"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// Env is what a shard's node knows at one moment.
type Env struct {
	// Self is the node's lease, Node its NodeID, and Build names its program.
	Self, Node, Build string
	// Now is the wall clock, in UTC with no monotonic reading.
	Now time.Time
	Job *jobstate.Parsed
	// Command is the stored command for this shard, if any.
	Command Command
	// Requests are the job's, as of a revision no older than that of Job.
	Requests Requests
	// Wanted means that the plan puts the shard here and the node is willing.
	Wanted bool
	// MayStart means that the guard allows a start, and that no earlier handler
	// of this shard is still running in this process.
	MayStart bool
	// Slot means that the shard may run without passing MaxPerNode.
	Slot bool
	// Alive reports whether a node is registered. It may be out of date.
	Alive func(node string) bool
	// Suspects is asked before a run that has seen a crash starts, and while it runs. If it is nil, the
	// process has no other suspects.
	Suspects Admitter
}

// Admitter gives one shard the answer of Suspects.Ask.
type Admitter interface {
	Admit(failover.Suspicion) (_ failover.Overlap, ok bool)
}

// ActionKind says what the node must do for a shard.
type ActionKind int

const (
	// Wait for the next event, or for Action.Wake.
	Wait ActionKind = iota
	// Read the record, then call Loaded.
	Read
	// Store Action.Write, then call Stored or Refused.
	Store
	// AwaitSlot: get in line for a slot under MaxPerNode, and step again when there is one.
	AwaitSlot
	// Start the handler with Action.Run, then call Ended.
	Start
	// Forget the shard: it is neither owned nor wanted.
	Forget
)

// Action is the answer of Shard.Step.
type Action struct {
	Kind  ActionKind
	Write *Write
	Run   job.Run
	// Wake, if set, is when to step again.
	Wake time.Time
	// Cancel, if set, is a cause to cancel the running handler with; then call Cancelled.
	Cancel error
	// Yield asks the running handler to yield.
	Yield bool
}

// Write replaces a shard's record.
type Write struct {
	Record Record
	// History and Receipt, if any, are stored in the same transaction as the record.
	History []HistoryEntry
	Receipt *Receipt
	// Windows are changes to the job's open windows, in order.
	Windows []window.Change
	// IfJob is the revision that the job must still have.
	IfJob int64
	// IfCommand, if set, is the revision of a command to compare and delete.
	IfCommand int64
	// Acquire means that the write also has the conditions of Claim.
	Acquire bool
	failover.Claim
}

// Routine reports whether the write is small, and only names the next scheduled run of
// a shard that stays with its owner, as nearly all do.
func (w *Write) Routine() bool {
	const small = 1 << 10
	r := &w.Record
	onlyRecent := len(w.History) == 0 || len(w.History) == 1 && w.History[0].Recent != "" && len(w.History[0].Recent) < small
	return !w.Acquire && w.IfCommand == 0 && w.Receipt == nil && len(w.Windows) == 0 && onlyRecent && len(r.Recent) < small &&
		r.State == Ready && r.Last.Error == "" && !r.Pinned() && !r.Since.IsZero() && !r.Next.IsZero()
}

var spareWrites = sync.Pool{New: func() any { return new(Write) }}

// Recycle may be called once nothing uses the write any more.
func (w *Write) Recycle() {
	*w = Write{}
	spareWrites.Put(w)
}

// Refusal says which condition of a Write did not hold.
type Refusal int

// The conditions of a Write.
const (
	JobChanged Refusal = iota
	CommandChanged
	RecordChanged
	OwnerAlive
)
