package flow

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

// BlockedWindow says which window of a follow-up is blocked, and why. The leader stores it in the State
// only when it changes, so a healthy follow-up costs no extra write.
type BlockedWindow struct {
	Span
	Reason Reason `json:"reason"`
	// Job is the upstream or the queue that the window waits for, if any.
	Job string `json:"job,omitempty"`
}

// Reason is why a follow-up's window is blocked.
type Reason string

// These are stored, so they keep their spelling.
const (
	FailedUpstream Reason = "failed upstream"
	MissingRuns    Reason = "missing runs"
	FailedSubTask  Reason = "failed sub-task"
	LateSubTasks   Reason = "late sub-tasks"
	NoRoom         Reason = "no room"
	NoZone         Reason = "no time zone"
	GivenUp        Reason = "given up"
)

// Why returns the reason for an operator. It continues a sentence that begins with the window.
func (b BlockedWindow) Why() string {
	switch b.Reason {
	case FailedUpstream:
		return fmt.Sprintf("waits for a failed run of %q to be rerun", b.Job)
	case MissingRuns:
		return fmt.Sprintf("waits for %q, which has not run on every shard", b.Job)
	case FailedSubTask:
		return fmt.Sprintf("waits for a failed sub-task on %q to be retried", b.Job)
	case LateSubTasks:
		return fmt.Sprintf("waits for sub-tasks on %q, which is paused or far behind", b.Job)
	case NoRoom:
		return "waits for the follow-up's own earlier runs, which are far behind"
	case NoZone:
		return "waits for the job to get a TimeZone, because its upstreams' time zones differ"
	case GivenUp:
		return "has been given up, and is about to be listed as an open window"
	default:
		return "waits: " + string(b.Reason)
	}
}

// BlockedWindows returns how many of a follow-up's windows are blocked, or given up and not yet
// stored as open, and the oldest of them. The follow-up is healthy only if there are none.
func (s *State) BlockedWindows() (n int, oldest BlockedWindow) {
	if s.Blocked == 0 && len(s.GivenUp) > 0 {
		return len(s.GivenUp), BlockedWindow{Span: s.GivenUp[0].Span, Reason: GivenUp}
	}
	return s.Blocked + len(s.GivenUp), s.OldestBlocked
}

// A window that waits for work that has not failed is blocked once it has waited for BlockedAfter,
// and the work is paused or more than maxLag fires behind.
const (
	BlockedAfter = 5 * time.Second
	maxLag       = 8
)

// checkStoppedUpstreams blocks the follow-up if the fires after its last window show that an
// upstream has stopped.
func (st *step) checkStoppedUpstreams(waiting []Window) {
	s, upstreams := &st.State, st.in.Upstreams
	from := s.End()
	for _, window := range waiting {
		if !window.IsTrigger() {
			from = timeutil.Latest(from, window.At)
		}
	}
	for _, u := range upstreams {
		if u.State != nil && u.State.Blocked > 0 && u.State.OldestBlocked.At.After(from) && !s.IsDecided(u.State.OldestBlocked.At) {
			st.block(u.State.OldestBlocked.Span, MissingRuns, u.Name)
			return
		}
	}
	times := slices.DeleteFunc(s.waitingFires(upstreams), func(at time.Time) bool {
		return jobstate.OffSchedule(at) || !at.After(from) || !allFireAt(upstreams, at)
	})
	for _, u := range upstreams {
		passed := u.reachedByAll()
		first, _ := slices.BinarySearchFunc(times, passed.Add(1), time.Time.Compare)
		lag := len(times) - first
		// A new upstream left no receipts for the fires that waited, so they wait for its next one.
		unfollowed := lag > 0 && !times[first].After(s.Unfollowed.At)
		if lag == 0 || lag <= maxLag && !u.Paused && !unfollowed {
			continue
		}
		if oldest := upstreamFires(upstreams, times[0])[0]; unfollowed || st.hasLasted(MissingRuns, upstreamFires(upstreams, times[first])[0].Fire) {
			*s = s.withStart(upstreams)
			st.block(Span{timeutil.Latest(from, oldest.Span().Since), oldest.At}, MissingRuns, u.Name)
			return
		}
	}
}

// reachedByAll returns the latest time that every shard has run up to, or zero.
func (rs *Receipts) reachedByAll() time.Time {
	seen, shards := map[int]bool{}, 0
	for _, f := range slices.Backward(rs.Fires()) {
		if f.Span().IsTrigger() {
			continue
		}
		if f.AllRan() {
			return f.At
		}
		for shard := range f.receipts {
			seen[shard] = true
		}
		shards = max(shards, f.Shards)
		if len(seen) >= shards {
			return f.At
		}
	}
	return time.Time{}
}

// hasLasted reports whether a fire has waited for BlockedAfter, and otherwise asks for a step then.
func (st *step) hasLasted(reason Reason, f *Fire) bool {
	if reason == st.wasBlockedBy {
		return true // A new leader has only just seen the fire.
	}
	then := f.seen.Add(BlockedAfter)
	if st.in.Now.Before(then) {
		st.Wake = timeutil.Earliest(st.Wake, then)
	}
	return !st.in.Now.Before(then)
}

func (st *step) block(span Span, reason Reason, job string) {
	if st.State.Blocked == 0 {
		st.State.OldestBlocked = BlockedWindow{span, reason, job}
	}
	st.State.Blocked++
}
