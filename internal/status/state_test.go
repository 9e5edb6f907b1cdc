package status

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

func hour(n int) time.Time { return now.Add(time.Duration(n) * time.Hour) }

// hourly returns a job with two idle shards on node a. The stored fields are added to its record.
func hourly(t *testing.T, stored string) *Job {
	parsed, err := jobstate.Parse("test", []byte(`{"spec":{"name":"pay","schedule":"0 * * * *","shards":2},"generation":1`+stored+`}`), 1)
	require.NoError(t, err)
	j := &Job{Name: "pay", Now: now, Parsed: parsed, Nodes: map[string]string{"1f": "a"}}
	for i := range 2 {
		record := scheduler.Record{Owner: "1f", State: scheduler.Ready, Since: now, Pending: scheduler.Pending{Next: hour(1)}}
		j.Shards = append(j.Shards, Record{Record: record, Index: i, Revision: 1})
	}
	return j
}

func failedAt(shard int, hours ...int) Windows {
	w := Windows{Subject: window.Subject{Generation: 1, Shard: shard}}
	for _, h := range hours {
		failure := window.Failure{Window: window.Window{Since: hour(h - 1), At: hour(h)}, Outcome: job.Failed, Error: hour(h).Format("15h")}
		w.Fail(failure, window.Past{Timing: window.Timing{Schedule: "0 * * * *"}})
	}
	return w
}

func TestStatusOfAJob(t *testing.T) {
	j := hourly(t, `,"override":{"shards":2,"param":"x"},"declared":{"name":"pay","shards":5}`)
	j.Shards[0].Recent = "@a 3600000/2000/5000"
	j.Shards[1].Owner = "dead"
	j.Windows = []Windows{failedAt(1, -2, -1), failedAt(7, -9)}

	s := j.Status(nil)
	assert.Equal(t, Failed, s.Health)
	assert.Equal(t, hour(1), s.Next)
	assert.Equal(t, 3, s.OpenWindows, "one is of a shard that a resize removed")
	assert.Equal(t, []string{"param", "shards"}, s.Overridden)
	assert.Equal(t, 5, s.Declared.Shards)
	assert.Equal(t, ShardStatus{
		State: StateIdle, Health: OK, Node: "a", Lease: "1f", Since: now, Next: hour(1), Due: hour(1), Attempt: 1,
		LastOutcome: job.Succeeded, LastStarted: now.Add(2 * time.Millisecond), LastLate: 2 * time.Millisecond,
		LastTook: 5 * time.Millisecond, LastSuccess: now.Add(7 * time.Millisecond),
	}, s.Shards[0])
	assert.Equal(t, StateNoNode, s.Shards[1].State)
	assert.Empty(t, s.Shards[1].Lease)
	assert.Equal(t, 2, s.Shards[1].OpenWindows)
}

func TestWhatMakesAJobInvalid(t *testing.T) {
	corruptShard, orphan := hourly(t, ""), hourly(t, "")
	corruptShard.Shards[1].Err = errors.New("torn shard")
	orphan.Parsed.Spec.After = []string{"gone"}
	graph := map[string]jobstate.Spec{"pay": {Spec: orphan.Parsed.Spec}}
	lookup := func(name string) (jobstate.Spec, bool) { v, ok := graph[name]; return v, ok }
	for text, j := range map[string]*Job{"torn job": {Corrupt: errors.New("torn job")}, "torn shard": corruptShard, `there is no job "gone"`: orphan} {
		s := j.Status(lookup)
		assert.Equal(t, Invalid, s.Health, text)
		assert.Contains(t, s.Invalid, text)
	}
}

func TestWhatHoldsARequestUp(t *testing.T) {
	q := &scheduler.Request{ID: 7, Revision: 5, Generation: 1, Cause: job.Backfill, Fires: []time.Time{hour(-2), hour(-1)}}
	j := hourly(t, `,"pauses":[{"from":"2020-01-01T00:00:00Z"}]`)
	j.Requests, j.Shards[0].Next, j.Shards[1].Next = scheduler.Requests{q}, time.Time{}, time.Time{}
	assert.Equal(t, []Request{{Job: "pay", ID: 7, Cause: job.Backfill, First: hour(-2), Last: hour(-1), Runs: 4}}, j.Status(nil).Requests)
	assert.Empty(t, j.Obstacle(q), "a pause does not stop a backfill")
	j.Shards[1].State = scheduler.Parked
	assert.Equal(t, "shard 1 is parked", j.Obstacle(q))
	j.Shards[1].State = scheduler.Running
	assert.Equal(t, "shard 1 is busy with another run", j.Obstacle(q))
	j.Shards[1].Requested = &scheduler.RequestedRun{Cursor: scheduler.Cursor{ID: 7}}
	assert.Empty(t, j.Obstacle(q))
	j.Shards[0].Owner = ""
	assert.Equal(t, "shard 0 has no node", j.Obstacle(q))
}

func TestOpenRanges(t *testing.T) {
	j := hourly(t, "")
	j.Windows = []Windows{failedAt(0, -3, -2), failedAt(1, -5, -1)}
	j.Windows[1].Missing = "lost in a migration"

	all := j.OpenRanges(WindowFilter{})
	require.Len(t, all, 4)
	assert.Equal(t, OpenRange{Job: "pay", Shard: 1, Count: 1, Error: "lost in a migration"}, all[0])
	assert.Equal(t, OpenRange{Job: "pay", Since: hour(-4), First: hour(-3), Last: hour(-2), Count: 2, Outcome: job.Failed, Error: "10h"}, all[2])
	assert.Equal(t, OpenRange{First: hour(-5), Last: hour(-1), Count: 5, Error: "11h"}, Summarize(all))
	assert.Equal(t, 3, Summarize(j.OpenRanges(WindowFilter{Shards: []int{1}})).Count)
	assert.Equal(t, 2, Summarize(j.OpenRanges(WindowFilter{From: hour(-2)})).Count, "unknown windows match no time")
	assert.Empty(t, j.OpenRanges(WindowFilter{TaskID: "t"}))

	assert.ErrorIs(t, WindowFilter{Shards: []int{}}.Validate(false), errkind.ErrInvalid)
	assert.ErrorIs(t, WindowFilter{Shards: []int{-1}}.Validate(false), errkind.ErrNotFound)
}
