package status

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rota/rota/internal/scheduler"
)

// State says what a shard is doing.
type State string

// The states of a shard.
const (
	StateIdle     State = "idle"
	StateWaiting  State = "waiting"
	StateRunning  State = "running"
	StateRetrying State = "retrying"
	StateStuck    State = "stuck"
	StateParked   State = "parked"
	StatePaused   State = "paused"
	StateNoNode   State = "no node"
	StateInvalid  State = "invalid"
)

// Shard is what is known of one shard.
type Shard struct {
	Index int
	// Corrupt, if set, says why its record cannot be read.
	Corrupt string
	Stored  scheduler.State
	// Owned means that it has a live owner, whose NodeID is Node.
	Owned bool
	Node  string
	// Paused is set by a pause of the job or of the shard.
	Paused bool

	// Next is the scheduled time of the run that is in progress or due next. Requested
	// means that somebody asked for that run, and Retrying that an attempt at it has failed.
	Next                time.Time
	Requested, Retrying bool
	// CrashesCarried means that the crashes which count against the run happened during earlier runs.
	CrashesCarried bool
	// Due is when it should next start an attempt, or zero.
	Due time.Time
	// Progress is the time up to which it will make no scheduled run.
	Progress time.Time

	OpenWindows int
	// LastFailed means that its latest run has failed or is lost, and that it keeps no
	// open windows: it is a node of a broadcast, or its record awaits migration.
	LastFailed bool
}

// ShardVerdict is the health of one shard.
type ShardVerdict struct {
	State   State
	Health  Health
	Overdue bool
}

type shardRule struct {
	kind    Kind
	health  Health
	alert   bool
	applies func(s *Shard, v ShardVerdict, now time.Time) bool
	text    func(*Shard) string
}

func inState(state State) func(*Shard, ShardVerdict, time.Time) bool {
	return func(_ *Shard, v ShardVerdict, _ time.Time) bool { return v.State == state }
}

func fixed(text string) func(*Shard) string { return func(*Shard) string { return text } }

// shardRules come worst first.
var shardRules = []shardRule{
	{KindCorruptShard, Invalid, true, inState(StateInvalid), func(s *Shard) string { return s.Corrupt }},
	{KindParked, Parked, true, inState(StateParked), func(s *Shard) string {
		if s.CrashesCarried {
			return "its runs keep killing their node; deploy a fix, or resume it to try again"
		}
		return fmt.Sprintf("the run for %s keeps killing its node; resume the shard or kill the run", stamp(s.Next))
	}},
	{KindStuckRun, Stuck, true, inState(StateStuck), func(s *Shard) string {
		return fmt.Sprintf("the run for %s on %s ignores cancellation", stamp(s.Next), s.Node)
	}},
	{
		KindOverdueRun, Overdue, true,
		// A stuck shard is bound to be late, which would be a second alert for one fault.
		func(_ *Shard, v ShardVerdict, _ time.Time) bool { return v.Overdue && v.State != StateStuck },
		func(s *Shard) string {
			return fmt.Sprintf("a run was due at %s, and the shard's state is %q", stamp(s.Due), s.state())
		},
	},
	{
		KindOpenWindows, Failed, true,
		func(s *Shard, _ ShardVerdict, _ time.Time) bool { return s.OpenWindows > 0 },
		func(s *Shard) string { return openWindowsText(s.OpenWindows) },
	},
	{
		KindLastRunFailed, Failed, true,
		func(s *Shard, _ ShardVerdict, _ time.Time) bool { return s.LastFailed },
		func(s *Shard) string { return "the latest run on " + cmp.Or(s.Node, "its last node") + " has failed" },
	},
	{
		KindProgressAhead, Blocked, true,
		func(s *Shard, _ ShardVerdict, now time.Time) bool { return s.Progress.Sub(now) > OverdueAfter },
		func(s *Shard) string {
			return fmt.Sprintf("its progress is stored as %s, in the future, so no scheduled run starts until then", stamp(s.Progress))
		},
	},
	{KindNoNode, NoNode, false, inState(StateNoNode), fixed("it has no node")},
	{
		KindRetrying, Retrying, false,
		// It also applies during the later attempts. Otherwise a run with slow attempts would mostly show as ok.
		func(s *Shard, v ShardVerdict, _ time.Time) bool {
			return s.Retrying && (v.State == StateRetrying || v.State == StateRunning || v.State == StateWaiting)
		},
		func(s *Shard) string {
			return fmt.Sprintf("the run for %s has failed an attempt, and is being retried", stamp(s.Next))
		},
	},
	{KindPaused, Paused, false, func(s *Shard, _ ShardVerdict, _ time.Time) bool { return s.Paused }, fixed("it is paused")},
}

// Verdict is the part of Decide that concerns this shard alone.
func (s *Shard) Verdict(now time.Time) ShardVerdict { return s.decide(now, func(*shardRule) {}) }

// decide calls found with each rule that applies.
func (s *Shard) decide(now time.Time, found func(*shardRule)) ShardVerdict {
	v := ShardVerdict{State: s.state(), Health: OK, Overdue: late(s.Due, now)}
	for i := range shardRules {
		if rule := &shardRules[i]; rule.applies(s, v, now) {
			found(rule)
			if v.Health == OK {
				v.Health = rule.health
			}
		}
	}
	return v
}

func (s *Shard) state() State {
	switch {
	case s.Corrupt != "":
		return StateInvalid
	case !s.Owned && s.Paused && s.Due.IsZero():
		return StatePaused // It needs no node until it is resumed, or a run is requested.
	case !s.Owned:
		return StateNoNode
	case s.Stored != scheduler.Held && s.Stored != scheduler.Ready:
		return State(s.Stored)
	case s.Paused && !s.Requested:
		return StatePaused
	case s.Retrying:
		return StateRetrying
	default:
		return StateIdle
	}
}

func late(due, now time.Time) bool { return !due.IsZero() && now.Sub(due) > OverdueAfter }
