package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/names"
)

// jobRules give the reasons that concern a job or queue as a whole. If a shard has a
// reason of the same kind, it is added to that reason's Shards.
var jobRules = []func(*Snapshot) (Reason, bool){
	invalid, writeRefused, openWindows, followUpStopped, resizeBlocked, noBroadcastNode, paused,
	corruptTasks, stoppedTasks, stuckTasks, overdueTask, failedTasks, retryingTasks,
}

func invalid(s *Snapshot) (Reason, bool) {
	return Reason{Kind: KindInvalid, Health: Invalid, Text: s.Invalid, Alert: true}, s.Invalid != ""
}

func writeRefused(s *Snapshot) (Reason, bool) {
	return Reason{Kind: KindWriteRefused, Health: Blocked, Text: s.Refusal, Alert: true}, s.Refusal != ""
}

func paused(s *Snapshot) (Reason, bool) {
	return Reason{Kind: KindPaused, Health: Paused, Text: "it is paused"}, s.Paused
}

func noBroadcastNode(s *Snapshot) (Reason, bool) {
	return Reason{Kind: KindNoNode, Health: NoNode, Text: "no node runs this broadcast", Alert: true},
		s.Broadcast && len(s.Shards) == 0 && !s.Paused
}

func openWindows(s *Snapshot) (Reason, bool) {
	if s.OpenWindows == 0 {
		return Reason{}, false
	}
	return Reason{Kind: KindOpenWindows, Health: Failed, Count: s.OpenWindows, Text: openWindowsText(s.OpenWindows), Alert: true}, true
}

func openWindowsText(n int) string {
	return count(n, "window is open: its run failed and has not been rerun", "windows are open: their runs failed and have not been rerun")
}

// FollowUp is what blocks a follow-up, as in flow.State.HeldUp.
type FollowUp struct {
	// Blocked counts the windows that are blocked, and Stall describes the oldest.
	Blocked int
	Stall   flow.BlockedWindow
}

func followUpStopped(s *Snapshot) (Reason, bool) {
	f := &s.FollowUp
	if f.Blocked == 0 {
		return Reason{}, false
	}
	r := Reason{Kind: KindFollowUpStopped, Health: Blocked, Count: f.Blocked, Alert: true}
	if f.Stall.Reason == "" { // The leader of format 1 counted only failed upstreams.
		r.Kind, r.Text = KindUpstreamFailed, count(f.Blocked, "run waits", "runs wait")+" for an upstream run that failed"
		return r, true
	}
	if f.Stall.Reason == flow.FailedUpstream {
		r.Kind = KindUpstreamFailed
	}
	r.Text = fmt.Sprintf("the run for %s %s", stamp(f.Stall.At), f.Stall.Why())
	if f.Blocked > 1 {
		r.Text += "; " + count(f.Blocked-1, "later run is", "later runs are") + " held up too"
	}
	return r, true
}

// Resize is a resize in progress.
type Resize struct {
	Began time.Time
	// Paused lists the shards whose own pause postpones it. Held means that a run which
	// cannot end soon postpones it.
	Paused []int
	Held   bool
}

const (
	// resizeIdleLimit is how long a resize may last with no run to wait for. Its last
	// run in the old layout can be due up to OverdueAfter after it began.
	resizeIdleLimit = 2 * OverdueAfter
	// resizeLimit is how long it may wait for runs in progress.
	resizeLimit = 10 * time.Minute
)

func resizeBlocked(s *Snapshot) (Reason, bool) {
	blocked := func(format string, args ...any) Reason {
		return Reason{Kind: KindResizeBlocked, Health: Blocked, Alert: true, Text: fmt.Sprintf(format, args...)}
	}
	switch r := s.Resize; {
	case len(r.Paused) > 0:
		return blocked("the resize is postponed by the pause of %s; the job keeps its old layout", names.Shards(r.Paused)), true
	case r.Held:
		return blocked("the resize is postponed while a shard is parked, stuck, corrupt or waiting for a retry; the job keeps its old layout"), true
	case r.Began.IsZero():
		return Reason{}, false
	}
	limit := resizeIdleLimit
	if slices.ContainsFunc(s.Shards, func(shard Shard) bool { return shard.state() == StateRunning }) {
		limit = resizeLimit
	}
	return blocked("the resize that began at %s has not finished", stamp(s.Resize.Began)), s.Now.Sub(s.Resize.Began) > limit
}

// count writes a number with the singular or the plural of what follows it.
func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
