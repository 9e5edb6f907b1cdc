package status

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestEachRule(t *testing.T) {
	justLate, justInTime := now.Add(-OverdueAfter-1), now.Add(-OverdueAfter)
	pause := func(j *Job) {
		j.Parsed = hourly(t, `,"pauses":[{"from":"2020-01-01T00:00:00Z"}]`).Parsed
		j.Shards[0].Next, j.Shards[1].Next = time.Time{}, time.Time{}
	}
	resize := func(j *Job, ago time.Duration) { j.Parsed.Resizing, j.Parsed.ResizeBegan = true, now.Add(-ago) }
	backfill := &scheduler.Request{ID: now.UnixMicro(), Revision: 5, Generation: 1, Cause: job.Backfill, Fires: []time.Time{hour(-1)}}
	for name, c := range map[string]struct {
		edit   func(j *Job, second *Record)
		health Health
		kinds  []Kind
		alert  bool
	}{
		"nothing wrong": {func(*Job, *Record) {}, OK, nil, false},
		"all just in time": {func(j *Job, _ *Record) {
			j.Queue.OldestDue, j.Shards[0].Since = justInTime, now.Add(OverdueAfter)
			resize(j, resizeIdleLimit)
		}, OK, nil, false},
		"paused, no owner":          {func(j *Job, r *Record) { pause(j); r.Owner = "" }, Paused, []Kind{KindPaused}, false},
		"paused, a request waits":   {func(j *Job, r *Record) { pause(j); r.Owner, j.Requests = "", scheduler.Requests{backfill} }, NoNode, []Kind{KindNoNode, KindPaused}, false},
		"retrying":                  {func(_ *Job, r *Record) { r.Failed = 1 }, Retrying, []Kind{KindRetrying}, false},
		"a retry is running":        {func(_ *Job, r *Record) { r.Failed, r.State = 1, scheduler.Running }, Retrying, []Kind{KindRetrying}, false},
		"retrying tasks":            {func(j *Job, _ *Record) { j.Queue.Retrying = 2 }, Retrying, []Kind{KindRetryingTasks}, false},
		"stopped tasks":             {func(j *Job, _ *Record) { j.Queue.Stopped = []string{"a"} }, Parked, []Kind{KindStoppedTasks}, true},
		"no node":                   {func(_ *Job, r *Record) { r.Owner = "" }, NoNode, []Kind{KindNoNode}, false},
		"no node, tasks":            {func(j *Job, r *Record) { r.Owner, j.Queue.Unfinished = "", 1 }, NoNode, []Kind{KindNoNode}, true},
		"no node, unread tasks":     {func(j *Job, r *Record) { r.Owner, j.Queue.Partial = "", true }, NoNode, []Kind{KindNoNode}, true},
		"no node, broadcast":        {func(j *Job, _ *Record) { j.Parsed.Spec.Broadcast, j.Shards = true, nil }, NoNode, []Kind{KindNoNode}, true},
		"progress ahead":            {func(_ *Job, r *Record) { r.Since, r.Next = hour(1), hour(2) }, Blocked, []Kind{KindProgressAhead}, true},
		"write refused":             {func(j *Job, _ *Record) { j.Refusal = "it is too large" }, Blocked, []Kind{KindWriteRefused}, true},
		"upstream failed":           {func(j *Job, _ *Record) { j.Blocked = 1 }, Blocked, []Kind{KindUpstreamFailed}, true},
		"follow-up stopped":         {func(j *Job, _ *Record) { j.Blocked, j.OldestBlocked.Reason = 2, flow.NoRoom }, Blocked, []Kind{KindFollowUpStopped}, true},
		"resize idle":               {func(j *Job, _ *Record) { resize(j, resizeLimit) }, Blocked, []Kind{KindResizeBlocked}, true},
		"resize waits for a run":    {func(j *Job, r *Record) { resize(j, resizeLimit); r.State = scheduler.Running }, OK, nil, false},
		"resize waits too long":     {func(j *Job, r *Record) { resize(j, time.Hour); r.State = scheduler.Running }, Blocked, []Kind{KindResizeBlocked}, true},
		"window of a former layout": {func(j *Job, _ *Record) { j.Windows = []Windows{failedAt(7, -1)} }, Failed, []Kind{KindOpenWindows}, true},
		"a pause hides no window":   {func(j *Job, _ *Record) { pause(j); j.Windows = []Windows{failedAt(0, -1)} }, Failed, []Kind{KindOpenWindows, KindPaused}, true},
		"broadcast failed":          {func(j *Job, r *Record) { j.Parsed.Spec.Broadcast, r.Last.Outcome = true, job.Failed }, Failed, []Kind{KindLastRunFailed}, true},
		"failed tasks":              {func(j *Job, _ *Record) { j.Queue.Failed = 5000 }, Failed, []Kind{KindFailedTasks}, true},
		"a run just in time":        {func(j *Job, _ *Record) { j.Now = hour(1).Add(OverdueAfter) }, OK, nil, false},
		"overdue run":               {func(j *Job, _ *Record) { j.Now = hour(1).Add(OverdueAfter + 1) }, Overdue, []Kind{KindOverdueRun}, true},
		"overdue task":              {func(j *Job, _ *Record) { j.Queue.OldestDue = justLate }, Overdue, []Kind{KindOverdueTask}, true},
		"stuck and late":            {func(_ *Job, r *Record) { r.Since, r.Next, r.State = hour(-4), hour(-3), scheduler.Stuck }, Stuck, []Kind{KindStuckRun}, true},
		"stuck tasks":               {func(j *Job, _ *Record) { j.Queue.Stuck = 1 }, Stuck, []Kind{KindStuckTasks}, true},
		"parked":                    {func(_ *Job, r *Record) { r.State = scheduler.Parked }, Parked, []Kind{KindParked}, true},
		"invalid":                   {func(j *Job, _ *Record) { *j = Job{Corrupt: errors.New("bad JSON")} }, Invalid, []Kind{KindInvalid}, true},
		"corrupt shard":             {func(_ *Job, r *Record) { r.Err = errors.New("bad JSON") }, Invalid, []Kind{KindCorruptShard}, true},
		"corrupt tasks":             {func(j *Job, _ *Record) { j.Queue.Corrupt = 1 }, Invalid, []Kind{KindCorruptTasks}, true},
	} {
		j := hourly(t, "")
		c.edit(j, &j.Shards[1])
		v := j.Status(nil)
		var kinds []Kind
		alert := false
		for _, reason := range v.Reasons {
			kinds, alert = append(kinds, reason.Kind), alert || reason.Alert
			assert.NotEmpty(t, reason.Text, name)
		}
		assert.Equal(t, c.health, v.Health, name)
		assert.Equal(t, c.kinds, kinds, name)
		assert.Equal(t, c.alert, alert, name)
		assert.Equal(t, name == "stuck and late" || name == "overdue run", len(v.Shards) > 0 && v.Shards[1].Overdue, name)
		for i, shard := range v.Shards {
			assert.Equal(t, j.ShardStatus(&j.Shards[i]).State, shard.State, name)
			assert.LessOrEqual(t, shard.Health.Severity(), v.Health.Severity(), name)
		}
	}
}

func TestShardsShareAReason(t *testing.T) {
	j := hourly(t, "")
	j.Windows, j.Shards[1].State = []Windows{failedAt(0, -2, -1), failedAt(1, -3, -2, -1), failedAt(7, -2, -1)}, scheduler.Parked
	s := j.Status(nil)
	require.Len(t, s.Reasons, 2)
	require.Equal(t, []int{1}, s.Reasons[0].Shards)
	require.Equal(t, Reason{KindOpenWindows, Failed, []int{0, 1}, 7, "7 windows are open: their runs failed and have not been rerun", true}, s.Reasons[1])
	require.Equal(t, []State{StateIdle, StateParked}, []State{s.Shards[0].State, s.Shards[1].State})
	require.Equal(t, []Health{Failed, Parked}, []Health{s.Shards[0].Health, s.Shards[1].Health})
}
