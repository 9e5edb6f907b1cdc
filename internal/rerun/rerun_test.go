package rerun

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/history"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

func hour(n int) time.Time { return time.Date(2030, 1, 1, n, 0, 0, 0, time.UTC) }

// hourly plans for a job whose two shards have run up to 12:00, which is now. The stored fields are added to its record.
func hourly(t *testing.T, stored string) *Planner {
	parsed, err := jobstate.Parse("test", []byte(`{"spec":{"name":"pay","schedule":"0 * * * *","shards":2},"generation":1`+stored+`}`), 1)
	require.NoError(t, err)
	j := &status.Job{Name: "pay", Now: hour(12), Parsed: parsed}
	for i := range 2 {
		j.Shards = append(j.Shards, status.Record{Record: scheduler.Record{Since: hour(12), Pending: scheduler.Pending{Next: hour(13)}}, Index: i})
	}
	return &Planner{Job: j}
}

func (p *Planner) fail(shard int, hours ...int) {
	w := status.Windows{Subject: window.Subject{Generation: 1, Shard: shard}}
	w.Shards = 2
	for _, h := range hours {
		w.Fail(window.Failure{Window: window.Window{Since: hour(h - 1), At: hour(h)}}, window.Past{Timing: p.Job.Parsed.Timing()})
	}
	p.Job.Windows = append(p.Job.Windows, w)
}

func (p *Planner) store(q *scheduler.Request) {
	q.Generation, q.Revision = p.Job.Parsed.Generation, 10+int64(len(p.Job.Requests))
	q.ID = q.Revision
	p.Job.Requests = append(p.Job.Requests, q)
}

func assertRefused(t *testing.T, err, kind error, text string) {
	t.Helper()
	assert.ErrorIs(t, err, kind)
	assert.ErrorContains(t, err, text)
}

func TestEachOpenWindowIsRequestedOnce(t *testing.T) {
	p := hourly(t, "")
	_, _, err := p.Open(status.WindowFilter{})
	assertRefused(t, err, errkind.ErrNotFound, "no open window")

	p.fail(0, 3, 4)
	p.fail(1, 4, 9)
	q, _, err := p.Open(status.WindowFilter{From: hour(9)})
	require.NoError(t, err)
	assert.Equal(t, status.Request{Job: "pay", Cause: job.Rerun, First: hour(9), Last: hour(9), Shards: []int{1}, Runs: 1, Made: 1}, p.Job.Request(q))
	p.store(q)
	assertRefused(t, CheckDismissal(p.Job, status.WindowFilter{}), errkind.ErrBusy, "shard 1 already has a rerun")
	assert.NoError(t, CheckDismissal(p.Job, status.WindowFilter{To: hour(8)}))

	q, leftOut, err := p.Open(status.WindowFilter{})
	require.NoError(t, err)
	assert.Zero(t, leftOut)
	assert.Equal(t, 3, p.Job.Request(q).Runs)
	p.store(q)
	_, _, err = p.Open(status.WindowFilter{})
	assertRefused(t, err, errkind.ErrBusy, "already has a rerun")
}

func TestABackfillKeepsTheWindowOfACatchUp(t *testing.T) {
	p := hourly(t, "")
	q, err := p.Backfill(hour(5), hour(6), nil)
	require.NoError(t, err)
	assert.Equal(t, []time.Time{hour(5), hour(6)}, q.Fires)
	assert.Equal(t, hour(4), q.Since)
	assert.False(t, p.AheadOfSchedule)
	same, err := p.KeepWindows(q, nil)
	require.NoError(t, err)
	assert.Same(t, q, same)

	p.Runs = []history.Run{{RunRecord: history.RunRecord{Shard: 1, Outcome: job.Succeeded, Attempts: 1, Since: hour(1), ScheduledAt: hour(5)}}}
	q, err = p.KeepWindows(q, nil)
	require.NoError(t, err)
	require.NotNil(t, q.Plan)
	assert.Equal(t, hour(1), q.Since)
}

func TestBackfillsThatAreRefused(t *testing.T) {
	p := hourly(t, `,"generation":2,"since":"2030-01-01T08:00:00Z"`)
	p.Layouts = []jobstate.FormerLayout{{Layout: jobstate.Layout{Generation: 1, Shards: 5}, Since: hour(2), Until: hour(8)}}
	q, err := p.Backfill(hour(7), hour(8), []int{4})
	require.NoError(t, err)
	assert.Equal(t, 5, q.Layout.Shards)
	p.store(q)

	refusal := func(from, to time.Time, shards ...int) error { _, err := p.Backfill(from, to, shards); return err }
	assertRefused(t, refusal(hour(8), hour(8)), errkind.ErrBusy, "shard 4 already has a backfill")
	assertRefused(t, refusal(hour(8), hour(9)), errkind.ErrInvalid, "was resized after")
	assertRefused(t, refusal(hour(1), hour(1)), errkind.ErrInvalid, "no longer stored")
	assertRefused(t, refusal(hour(9), hour(9), 4), errkind.ErrNotFound, "has shards 0 to 1")
	assertRefused(t, refusal(hour(13), hour(14)), errkind.ErrNotFound, "no past scheduled time")
	assertRefused(t, refusal(hour(12-MaxBackfill), hour(12)), errkind.ErrInvalid, "holds 10001 scheduled times")
	p.Job.Shards[1].Since, p.Job.Shards[1].Next = hour(10), hour(11)
	assertRefused(t, refusal(hour(11), hour(11)), errkind.ErrBusy, "shard 1 has yet to finish")
}

func TestARerunFindsItsTimeAndInputs(t *testing.T) {
	p := hourly(t, "")
	p.fail(0, 3)
	p.fail(1, 7)
	trigger := jobstate.TriggerTime(hour(9).Add(61500 * time.Millisecond))
	p.Runs = []history.Run{{RunRecord: history.RunRecord{ScheduledAt: trigger, Cause: job.Triggered}, Generation: 1, Param: new("once")}}
	for want, r := range map[time.Time]Rerun{
		hour(7): {}, hour(3): {Shards: []int{0}}, hour(5): {At: hour(5)}, trigger: {At: trigger.Truncate(time.Second)},
	} {
		at, err := p.FindTime(r)
		require.NoError(t, err)
		assert.Equal(t, want, at)
	}
	_, err := p.FindTime(Rerun{At: hour(5).Add(time.Minute)})
	assertRefused(t, err, errkind.ErrNotFound, "the one before is 2030-01-01T05:00:00Z")

	q, err := p.OneTime(trigger, nil)
	require.NoError(t, err)
	assert.Equal(t, &scheduler.Request{Cause: job.Rerun, Fires: []time.Time{trigger}, Since: trigger, Param: new("once"), Direct: true}, q)
	_, err = p.OneTime(hour(13), nil)
	assertRefused(t, err, errkind.ErrInvalid, "in the future")
}
