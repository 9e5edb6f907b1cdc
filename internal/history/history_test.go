package history

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

func minute(n int) time.Time { return time.Date(2030, 1, 1, 0, n, 0, 0, time.UTC) }

// entry is shard 0's run for one minute, which started in another.
func entry(at, started int, outcome job.Outcome, cause job.Cause) scheduler.HistoryEntry {
	return scheduler.HistoryEntry{
		Attempt: scheduler.Attempt{Outcome: outcome, Started: minute(started)}, Shards: 1, Since: minute(at - 1), ScheduledAt: minute(at), Cause: cause,
	}
}

func TestEachWayOfStoringRunsIsListedOnce(t *testing.T) {
	m := NewMerger(Filter{})
	recent := scheduler.HistoryEntry{Shards: 3, ScheduledAt: minute(2), Recent: "@a 60000/1000/5 60000/2000/5"}
	m.Add("pay", recent)
	m.Add("pay", recent)
	m.Add("pay", scheduler.HistoryEntry{
		Attempt: scheduler.Attempt{Outcome: job.Missed}, Shards: 3, Only: []int{0, 2}, Cause: job.Backfill, ScheduledAt: minute(3),
	})

	runs := m.Runs()
	require.Len(t, runs, 4)
	for i, want := range []struct{ shard, at int }{{0, 3}, {2, 3}, {0, 2}, {0, 1}} {
		assert.Equal(t, want.shard, runs[i].Shard, i)
		assert.Equal(t, minute(want.at), runs[i].ScheduledAt, i)
	}
	assert.Equal(t, "a", runs[2].Node)
	assert.Equal(t, 2*time.Millisecond, runs[2].Late)
	assert.False(t, m.HasFailures())
}

func TestAFailureIsBadWhileItsWindowIsOpen(t *testing.T) {
	failure, rerun := entry(5, 5, job.Failed, job.Scheduled), entry(5, 9, job.Succeeded, job.Rerun)
	otherNode := rerun
	otherNode.Node = "b"
	for name, c := range map[string]struct {
		later                           []scheduler.HistoryEntry
		open, broadcast, closed, mended bool
	}{
		"open":                        {open: true},
		"dismissed":                   {closed: true},
		"rerun":                       {later: []scheduler.HistoryEntry{rerun}, closed: true, mended: true},
		"rerun, and opened again":     {later: []scheduler.HistoryEntry{rerun}, open: true},
		"an earlier success":          {later: []scheduler.HistoryEntry{entry(5, 4, job.Succeeded, job.Backfill)}, closed: true},
		"a broadcast":                 {broadcast: true},
		"a broadcast on another node": {later: []scheduler.HistoryEntry{otherNode}, broadcast: true},
	} {
		m := NewMerger(Filter{Outcomes: []job.Outcome{job.Failed}})
		if c.broadcast {
			m.SetBroadcast("pay")
		}
		for _, e := range append(c.later, failure) {
			m.Add("pay", e)
		}
		require.True(t, m.HasFailures(), name)
		open := window.Ranges{window.Single(window.Window{Since: minute(4), At: minute(5)}, window.Timing{})}
		m.AddOpen("pay", window.Subject{Shard: 1}, open)
		if c.open {
			m.AddOpen("pay", window.Subject{Generation: 3}, open)
		}
		runs := m.Runs()
		require.Len(t, runs, 1, name)
		assert.Equal(t, []bool{c.closed, c.mended, !c.closed}, []bool{runs[0].Closed, runs[0].Mended, runs[0].Bad()}, name)
	}
}

func TestALimitKeepsTheNewestInBoundedMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	filter := Filter{From: minute(10), To: minute(2000), Shard: new(1), Limit: 20}
	m := NewMerger(filter)
	var want []int
	for range 6000 {
		at := random.IntN(2100)
		e := entry(at, at, job.Succeeded, job.Scheduled)
		e.Shard = random.IntN(2)
		m.Add("pay", e)
		require.LessOrEqual(t, len(m.runs), 2*filter.Limit+1000)
		if e.Shard == 1 && at >= 10 && at <= 2000 {
			want = append(want, at)
		}
	}
	slices.Sort(want)
	want = slices.Compact(want)
	runs := m.Runs()
	require.Len(t, runs, filter.Limit)
	for i, r := range runs {
		assert.Equal(t, minute(want[len(want)-1-i]), r.ScheduledAt)
	}
}
