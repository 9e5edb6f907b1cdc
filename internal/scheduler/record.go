package scheduler

import (
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/job"
)

// State says what the owner may do with a record's pending run. After a crash it is all that the next
// owner knows.
type State string

const (
	// Held: the run will not start without another write.
	Held State = "held"
	// Parked: Held, because the run keeps killing its process.
	Parked State = "parked"
	// Ready: the run may start when due, with no further write.
	Ready State = "ready"
	// Waiting: Ready and due, but the node is at the job's MaxPerNode.
	Waiting State = "waiting"
	// Running: the run has started, or is about to.
	Running State = "running"
	// Stuck: Running, although it was cancelled a while ago.
	Stuck State = "stuck"
)

// Record is the durable state of one shard. Only its owner writes it. Times are
// in UTC with no monotonic reading, so that records compare with ==.
type Record struct {
	// Owner is the lease of the owning node, or "" after a release.
	Owner string `json:"owner,omitempty"`
	// Token is the owner's fencing token. It follows from the revision of the write that
	// acquired the shard. That write cannot know its own revision and stores 0.
	Token int64 `json:"token,omitempty"`
	State State `json:"state,omitempty"`

	// Since is the end of the last window that a run closed. It never moves
	// back, except by an operator's reset.
	Since time.Time `json:"since,omitzero"`
	// Fresh means that no run has closed yet, so Since is only a starting point.
	Fresh bool `json:"fresh,omitempty"`
	// After, if set, is the time up to which scheduled times have been run or skipped. If not, that is
	// Since.
	After time.Time `json:"after,omitzero"`

	Pending

	// Last is how the latest attempt ended, unless that is the last in Recent.
	Last Attempt `json:"last,omitzero"`
	// Recent ends at RecentUntil or, if that is zero, at Since.
	Recent      RecentSuccesses `json:"tally,omitempty"`
	RecentUntil time.Time       `json:"tallied,omitzero"`
	// Unsaved, if set, is where the oldest irregular window begins that has succeeded
	// and is not yet among the shard's stored ones. See window.Change.
	Unsaved time.Time `json:"unsaved,omitzero"`

	// Served says how far the shard has come through its job's requests.
	Served Cursor `json:"served,omitzero"`
	// LastCommand is the revision of the last command carried out, so that an owner with a
	// stale watch does not carry it out again.
	LastCommand int64 `json:"obeyed,omitempty"`
	// These count scheduled successes, requested successes, successful reruns of a failure, failures and
	// skips. Each also gives the next history entry of its kind a slot.
	Successes          int `json:"successes,omitempty"`
	RequestedSuccesses int `json:"errands,omitempty"`
	Fixes              int `json:"mends,omitempty"`
	Failures           int `json:"failures,omitempty"`
	Skips              int `json:"skips,omitempty"`
	// Superseded is what Failures was when a success last closed all earlier windows.
	Superseded int `json:"superseded,omitempty"`
	// Supersedes means that a run which Successes does not count, such as a follow-up,
	// has succeeded under Spec.Supersede. A rerun or a backfill never sets it.
	Supersedes bool `json:"supersedes,omitempty"`
}

// Pending is the one run that a shard will make next, or is making. It is cleared as a whole when that run
// closes.
type Pending struct {
	// Next is the run's ScheduledAt, after Since unless it is Requested. Zero if
	// there is none.
	Next time.Time `json:"next,omitzero"`
	// Requested is set for a run that was requested.
	Requested *RequestedRun `json:"errand,omitempty"`
	// Folded is how many scheduled times before Next the run also covers.
	Folded int `json:"folded,omitempty"`
	// Qualified means that the run's ID includes the start of its window too.
	Qualified bool `json:"qualified,omitempty"`
	// ExemptFromCatchUp exempts the run from the catch-up policy, however late it gets.
	ExemptFromCatchUp bool `json:"owed,omitempty"`
	// Started is when the attempt began, while the state is Running or Stuck.
	Started time.Time `json:"started,omitzero"`
	failover.Attempts
	// Builds lists, between spaces, the builds that tried to recover the run.
	Builds string `json:"builds,omitempty"`
	// NotBefore is the end of a back-off.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Queues lists, one on a line, the queues that the run has fanned out to.
	Queues string `json:"queues,omitempty"`
}

// Attempt is how one attempt ended.
type Attempt struct {
	Outcome job.Outcome   `json:"outcome"`
	Started time.Time     `json:"started,omitzero"`
	Took    time.Duration `json:"took,omitempty"`
	// Error is the handler's error, or the reason for a skip or a loss.
	Error string `json:"error,omitempty"`
}

// HistoryEntry records a run that was requested or did not succeed, or scheduled times that were skipped,
// or several successes in Recent, of which the last is at ScheduledAt.
type HistoryEntry struct {
	Attempt
	Shard  int `json:"shard"`
	Shards int `json:"shards"`
	// Since and ScheduledAt are the run's window. For a skip, they enclose the
	// scheduled times skipped, and Fires says how many there were.
	Since       time.Time       `json:"since,omitzero"`
	ScheduledAt time.Time       `json:"scheduledAt"`
	Fires       int             `json:"fires,omitempty"`
	Qualified   bool            `json:"qualified,omitempty"`
	Attempts    int             `json:"attempts,omitempty"`
	Recent      RecentSuccesses `json:"tally,omitempty"`
	Generation  int64           `json:"generation,omitempty"`
	// Node is the NodeID of the node that wrote the entry, and Written is when.
	Node    string    `json:"node,omitempty"`
	Written time.Time `json:"noted,omitzero"`
	// Cause, the ID of the Request and a Param of its own are set for a requested run.
	Cause   job.Cause `json:"cause,omitempty"`
	Request int64     `json:"request,omitempty"`
	Param   *string   `json:"param,omitempty"`
	// Of and FixesFailure are as in RequestedRun.
	Of           int64 `json:"of,omitempty"`
	FixesFailure bool  `json:"mends,omitempty"`
	// Only lists the shards that a ForAll entry is about, if not all of them.
	Only []int `json:"only,omitempty"`
	// Seq numbers the shard's entries of one kind.
	Seq int `json:"-"`
}

// ForAll reports whether the entry is for the whole job: a request that was cancelled, or a follow-up that
// was given up.
func (n *HistoryEntry) ForAll() bool { return n.Cause != job.Scheduled && n.Attempts == 0 }

// Pinned reports whether the pending run was requested, or may have been seen by a
// handler. It then keeps its ID and window whatever the spec now says.
func (r *Record) Pinned() bool { return r.Begun() || r.Requested != nil }

// handledUntil is the time after which scheduled times are still to be dealt with.
func (r *Record) handledUntil() time.Time {
	if r.After.IsZero() {
		return r.Since
	}
	return r.After
}

// ownerCouldHaveStarted reports whether a dead owner could have started the pending run.
func (r *Record) ownerCouldHaveStarted(now time.Time) bool {
	switch r.State {
	case Running, Stuck:
		return true
	case Ready, Waiting:
		return !timeutil.Latest(r.Next, r.NotBefore).After(now.Add(failover.SkewAllowance))
	default:
		return false
	}
}

// StoredShard is a shard's record as it was read.
type StoredShard struct {
	Record
	// Index is the shard's number. It is 0 in a node's record of a broadcast.
	Index int
	// Revision is 0 if there is no record.
	Revision int64
	// Err is set if the record is corrupt.
	Err error
}

// ByIndex returns one record for each of a job's shards; an absent one has no Revision.
func ByIndex(stored []StoredShard, shards int) []StoredShard {
	all := make([]StoredShard, min(max(shards, 0), job.MaxShards))
	for i := range all {
		all[i].Index = i
	}
	for _, shard := range stored {
		if shard.Index >= 0 && shard.Index < len(all) {
			all[shard.Index] = shard
		}
	}
	return all
}
