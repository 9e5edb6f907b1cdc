package status

import (
	"fmt"
	"slices"
	"time"
)

// jobRules give the reasons that concern a job or queue as a whole. Shards join
// the reason of their kind, if one of these has made it.
var jobRules = []func(*Snapshot) (Reason, bool){
	invalid, openWindows, upstreamFailed, followUpStopped, resizeBlocked, noBroadcastNode, paused,
	corruptTasks, stuckTasks, overdueTask, failedTasks,
}

func invalid(s *Snapshot) (Reason, bool) {
	return Reason{Kind: KindInvalid, Health: Invalid, Text: s.Invalid, Alert: true}, s.Invalid != ""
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

// FollowUp is what a follow-up waits for.
type FollowUp struct {
	// Blocked counts its scheduled times that wait for an upstream run that has failed.
	Blocked int
	// Due is when it should have been released, if it has not been, and Waits says what holds it up.
	Due   time.Time
	Waits string
}

func upstreamFailed(s *Snapshot) (Reason, bool) {
	if s.FollowUp.Blocked == 0 {
		return Reason{}, false
	}
	return Reason{
		Kind: KindUpstreamFailed, Health: Blocked, Count: s.FollowUp.Blocked, Alert: true,
		Text: count(s.FollowUp.Blocked, "run waits", "runs wait") + " for an upstream run that failed",
	}, true
}

func followUpStopped(s *Snapshot) (Reason, bool) {
	if s.Paused || !late(s.FollowUp.Due, s.Now) {
		return Reason{}, false
	}
	return Reason{
		Kind: KindFollowUpStopped, Health: Blocked, Alert: true,
		Text: fmt.Sprintf("it should have run at %s, and still waits for %s", stamp(s.FollowUp.Due), s.FollowUp.Waits),
	}, true
}

// Resize is a resize in progress.
type Resize struct {
	Began time.Time
}

const (
	// resizeIdleLimit is how long a resize may last with no run to wait for. Its last
	// run in the old layout can be due up to OverdueAfter after it began.
	resizeIdleLimit = 2 * OverdueAfter
	// resizeLimit is how long it may wait for runs in progress.
	resizeLimit = 10 * time.Minute
)

func resizeBlocked(s *Snapshot) (Reason, bool) {
	if s.Resize.Began.IsZero() {
		return Reason{}, false
	}
	limit := resizeIdleLimit
	if slices.ContainsFunc(s.Shards, func(shard Shard) bool { return shard.state() == StateRunning }) {
		limit = resizeLimit
	}
	return Reason{
		Kind: KindResizeBlocked, Health: Blocked, Alert: true,
		Text: fmt.Sprintf("the resize that began at %s has not finished", stamp(s.Resize.Began)),
	}, s.Now.Sub(s.Resize.Began) > limit
}

// count writes a number with the singular or the plural of what follows it.
func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
