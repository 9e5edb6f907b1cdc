package ledger

import (
	"time"

	"github.com/rota/rota/job"
)

// History is all that Check goes by.
type History struct {
	// Seed is printed with a failure.
	Seed uint64
	// Jobs and Queues are as the replicas declare them.
	Jobs   []job.Spec
	Queues []job.Queue
	// Broadcasts are not among the Jobs, nor are the queues of Recurring tasks among the Queues.
	Broadcasts []job.Spec
	Recurring  []job.Queue
	// LeaseTTL and DrainTimeout are the same on every replica.
	LeaseTTL, DrainTimeout time.Duration
	// Events are in the order of the file.
	Events  []Event
	Actions []Action
	Rests   []Rest
	// Calls about one task do not overlap, and are in order.
	Calls    []Call
	Triggers []Trigger
	Replays  []Replay
	Listings []Listing
}

// Action is something that the harness did.
type Action struct {
	Kind ActionKind
	// Target is a process, or for an operator's action a job.
	Target string
	// Shard is set for Unpark.
	Shard    int
	From, To time.Time
}

// ActionKind says what an Action was. Check knows those below. Any other, such as a
// partition, excuses nothing by itself and only appears in a failure's history.
type ActionKind string

const (
	// Kill is from just before kill -9 until the process is gone.
	Kill ActionKind = "kill"
	// Stop is from just before SIGTERM until the process is gone.
	Stop ActionKind = "stop"
	// Freeze is from just after SIGSTOP until SIGCONT.
	Freeze ActionKind = "freeze"
	// Revoke is when etcd may end any node's lease early, as its leader can on
	// waking from a freeze.
	Revoke ActionKind = "revoke"
	// Pause is from Client.Pause's return until Client.Resume is called.
	Pause ActionKind = "pause"
	// Resume spans a call of Client.Resume.
	Resume ActionKind = "resume"
	// Edit spans a call that changes a schedule.
	Edit ActionKind = "edit"
	// ResumeParked spans a call of Client.ResumeShard.
	ResumeParked ActionKind = "unpark"
)

// Rest is a time with no faults, by the end of which all must be well. The
// queues have been given time to empty before it.
type Rest struct {
	From time.Time
	// Events is how many events the ledger held at its end.
	Events int
	// Processes are the replicas that were up.
	Processes []string
}

// noticeDelay is how long a busy process may take to notice something and write it down.
const noticeDelay = 2 * time.Second

type span struct{ from, to time.Time }

func (a Action) span() span { return span{a.From, a.To} }

// overlaps reports whether the span reaches past from and begins by to. The two may
// be in either order, as a frozen process writes its events late.
func (s span) overlaps(from, to time.Time) bool { return !s.to.Before(from) && !s.from.After(to) }

func (s span) holds(t time.Time) bool { return s.overlaps(t, t) }

func (s span) widen(before, after time.Duration) span {
	return span{s.from.Add(-before), s.to.Add(after)}
}
