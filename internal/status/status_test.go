package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func healthy() *Snapshot {
	s := &Snapshot{Now: now}
	for i := range 2 {
		s.Shards = append(s.Shards, Shard{Index: i, Stored: scheduler.Ready, Owned: true, Node: "a", Due: now.Add(time.Hour), Progress: now})
	}
	return s
}

func TestEachRule(t *testing.T) {
	justLate, justInTime := now.Add(-OverdueAfter-1), now.Add(-OverdueAfter)
	for name, c := range map[string]struct {
		edit   func(s *Snapshot, second *Shard)
		health Health
		kinds  []Kind
		alert  bool
	}{
		"nothing wrong": {func(*Snapshot, *Shard) {}, OK, nil, false},
		"all just in time": {func(s *Snapshot, h *Shard) {
			h.Due, s.Queue.OldestDue, h.Progress = justInTime, justInTime, now.Add(OverdueAfter)
			s.Resize.Began = now.Add(-resizeIdleLimit)
		}, OK, nil, false},
		"paused, no owner":          {func(_ *Snapshot, h *Shard) { h.Paused, h.Owned, h.Due = true, false, time.Time{} }, Paused, []Kind{KindPaused}, false},
		"paused, a request waits":   {func(_ *Snapshot, h *Shard) { h.Paused, h.Owned = true, false }, NoNode, []Kind{KindNoNode, KindPaused}, false},
		"retrying":                  {func(_ *Snapshot, h *Shard) { h.Retrying = true }, Retrying, []Kind{KindRetrying}, false},
		"a retry is running":        {func(_ *Snapshot, h *Shard) { h.Retrying, h.Stored = true, scheduler.Running }, Retrying, []Kind{KindRetrying}, false},
		"retrying tasks":            {func(s *Snapshot, _ *Shard) { s.Queue.Retrying = 2 }, Retrying, []Kind{KindRetryingTasks}, false},
		"stopped tasks":             {func(s *Snapshot, _ *Shard) { s.Queue.Stopped = []string{"a"} }, Parked, []Kind{KindStoppedTasks}, true},
		"no node":                   {func(_ *Snapshot, h *Shard) { h.Owned = false }, NoNode, []Kind{KindNoNode}, false},
		"no node, tasks":            {func(s *Snapshot, h *Shard) { h.Owned, s.Queue.Unfinished = false, 1 }, NoNode, []Kind{KindNoNode}, true},
		"no node, unread tasks":     {func(s *Snapshot, h *Shard) { h.Owned, s.Queue.Partial = false, true }, NoNode, []Kind{KindNoNode}, true},
		"no node, broadcast":        {func(s *Snapshot, _ *Shard) { s.Broadcast, s.Shards = true, nil }, NoNode, []Kind{KindNoNode}, true},
		"progress ahead":            {func(_ *Snapshot, h *Shard) { h.Progress = now.Add(time.Hour) }, Blocked, []Kind{KindProgressAhead}, true},
		"upstream failed":           {func(s *Snapshot, _ *Shard) { s.FollowUp.Blocked = 1 }, Blocked, []Kind{KindUpstreamFailed}, true},
		"follow-up stopped":         {func(s *Snapshot, _ *Shard) { s.FollowUp = FollowUp{2, flow.BlockedWindow{Reason: flow.NoRoom}} }, Blocked, []Kind{KindFollowUpStopped}, true},
		"resize idle":               {func(s *Snapshot, _ *Shard) { s.Resize.Began = now.Add(-resizeLimit) }, Blocked, []Kind{KindResizeBlocked}, true},
		"resize waits for a run":    {func(s *Snapshot, h *Shard) { s.Resize.Began, h.Stored = now.Add(-resizeLimit), scheduler.Running }, OK, nil, false},
		"resize waits too long":     {func(s *Snapshot, h *Shard) { s.Resize.Began, h.Stored = now.Add(-time.Hour), scheduler.Running }, Blocked, []Kind{KindResizeBlocked}, true},
		"window of a former layout": {func(s *Snapshot, _ *Shard) { s.OpenWindows = 1 }, Failed, []Kind{KindOpenWindows}, true},
		"a pause hides no window":   {func(s *Snapshot, _ *Shard) { s.OpenWindows, s.Paused = 1, true }, Failed, []Kind{KindOpenWindows, KindPaused}, true},
		"broadcast failed":          {func(_ *Snapshot, h *Shard) { h.LastFailed = true }, Failed, []Kind{KindLastRunFailed}, true},
		"failed tasks":              {func(s *Snapshot, _ *Shard) { s.Queue.Failed = 5000 }, Failed, []Kind{KindFailedTasks}, true},
		"overdue run":               {func(_ *Snapshot, h *Shard) { h.Due = justLate }, Overdue, []Kind{KindOverdueRun}, true},
		"overdue task":              {func(s *Snapshot, _ *Shard) { s.Queue.OldestDue = justLate }, Overdue, []Kind{KindOverdueTask}, true},
		"stuck and late":            {func(_ *Snapshot, h *Shard) { h.Stored, h.Due = scheduler.Stuck, justLate }, Stuck, []Kind{KindStuckRun}, true},
		"stuck tasks":               {func(s *Snapshot, _ *Shard) { s.Queue.Stuck = 1 }, Stuck, []Kind{KindStuckTasks}, true},
		"parked":                    {func(_ *Snapshot, h *Shard) { h.Stored = scheduler.Parked }, Parked, []Kind{KindParked}, true},
		"invalid":                   {func(s *Snapshot, _ *Shard) { s.Invalid = "no such upstream" }, Invalid, []Kind{KindInvalid}, true},
		"corrupt shard":             {func(_ *Snapshot, h *Shard) { *h = Shard{Corrupt: "bad JSON"} }, Invalid, []Kind{KindCorruptShard}, true},
		"corrupt tasks":             {func(s *Snapshot, _ *Shard) { s.Queue.Corrupt = 1 }, Invalid, []Kind{KindCorruptTasks}, true},
	} {
		s := healthy()
		c.edit(s, &s.Shards[1])
		v := Decide(s)
		var kinds []Kind
		alert := false
		for _, reason := range v.Reasons {
			kinds, alert = append(kinds, reason.Kind), alert || reason.Alert
			assert.NotEmpty(t, reason.Text, name)
		}
		assert.Equal(t, c.health, v.Health, name)
		assert.Equal(t, c.kinds, kinds, name)
		assert.Equal(t, c.alert, alert, name)
		for i, shard := range v.Shards {
			assert.Equal(t, s.Shards[i].Verdict(now), shard, name)
			assert.LessOrEqual(t, shard.Health.Severity(), v.Health.Severity(), name)
		}
	}
}

func TestShardsShareAReason(t *testing.T) {
	s := healthy()
	s.OpenWindows, s.Shards[0].OpenWindows, s.Shards[1].OpenWindows, s.Shards[1].Stored = 7, 2, 3, scheduler.Parked
	v := Decide(s)
	require.Len(t, v.Reasons, 2)
	require.Equal(t, []int{1}, v.Reasons[0].Shards)
	require.Equal(t, Reason{KindOpenWindows, Failed, []int{0, 1}, 7, openWindowsText(7), true}, v.Reasons[1])
	require.Equal(t, []ShardVerdict{{StateIdle, Failed, false}, {StateParked, Parked, false}}, v.Shards)
}
