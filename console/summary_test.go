package console

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

func TestAZoomedOutMapKeepsEveryShardAndItsWorstStatus(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		nodes := make([]rota.NodeStatus, random.IntN(60))
		for i := range nodes {
			nodes[i].Lease = fmt.Sprint(i)
		}
		jobs := make([]rota.JobStatus, random.IntN(6))
		var rows []int
		var states []displayStatus
		for i := range jobs {
			for shard := range random.IntN(300) {
				row, state := random.IntN(len(nodes)+1), displayStatuses[random.IntN(len(displayStatuses))]
				rows, states = append(rows, row), append(states, displayStatus(state))
				jobs[i].Shards = append(jobs[i].Shards, rota.ShardStatus{Shard: shard, Lease: fmt.Sprint(row), State: rota.ShardState(state)})
			}
		}
		v := newClusterView(time.Now(), jobs, nodes)
		var all []*viewedJob
		for i := range v.jobs {
			all = append(all, &v.jobs[i])
		}
		from, to, columns := random.IntN(200), random.IntN(2000), 1+random.IntN(200)
		m := v.draw(all, from, to, columns)

		want, got := map[[2]int]mapCell{}, map[[2]int]mapCell{}
		for i := from; i < min(to, len(rows)); i++ {
			key := [2]int{(i - from) / m.PerColumn, rows[i]}
			cell := want[key]
			cell.Row, cell.Shards = rows[i], cell.Shards+1
			if states[i].severity() > cell.Look.severity() {
				cell.Look = states[i]
			}
			want[key] = cell
		}
		for i, column := range m.Columns {
			for _, cell := range column.Cells {
				got[[2]int{i, cell.Row}] = cell
			}
		}
		require.Equal(t, want, got, "seed %d", seed)
		require.LessOrEqual(t, len(m.Columns), columns, "seed %d", seed)
		require.LessOrEqual(t, len(got), maxCells, "seed %d", seed)
	}
}

func TestTheChartFollowsCountersAndMarksGaps(t *testing.T) {
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	var a activity
	var before *clusterView
	// Each step is the second of a view, and the one shard's counters then.
	for _, step := range [][3]int{{0, 100, 7}, {10, 110, 7}, {15, 3, 1}, {200, 500, 1}, {205, 501, 1}} {
		shard := rota.ShardStatus{Successes: step[1], Failures: step[2], LastLate: time.Duration(step[0])}
		v := newClusterView(start.Add(time.Duration(step[0])*time.Second), []rota.JobStatus{{Shards: []rota.ShardStatus{shard}}}, nil)
		a.observe(before, v)
		before = v
	}
	var known []string
	for _, b := range a.chart(before.at, spans["5m"]).Bars[:bars-1] {
		if !b.Partial {
			known = append(known, fmt.Sprint(b.At.Sub(start), b.Succeeded, b.Failed, b.LateMax))
		}
	}
	assert.Equal(t, []string{"0s 5 0 10ns", "5s 5 0 10ns", "10s 3 1 15ns", "3m20s 1 0 205ns"}, known)
}

func TestListsChartsAndTimelinesOfACluster(t *testing.T) {
	t.Parallel()
	s := serve(t, rotatest.Start(t, 2, declare(failFrom(55),
		job.Spec{Name: "settle", Description: "Card Payments", Schedule: "@manual", Shards: 60}, job.Spec{Name: "audit", Schedule: "@manual"},
		job.Spec{Name: "report", After: []string{"settle"}})))
	s.post(Operator, "/job/trigger?name=settle", "")
	s.WaitEnded(60, rotatest.Job("settle"))
	totals := func() (succeeded, failed float64) {
		for _, b := range get[chartReply](s, "/activity?span=1h").Bars {
			succeeded, failed = succeeded+b.Succeeded, failed+b.Failed
		}
		return succeeded, failed
	}
	succeeded, failed := totals()
	assert.Equal(t, []float64{55, 5}, []float64{succeeded, failed}, "history seeds the chart")
	s.post(Operator, "/job/trigger?name=audit", "")
	s.post(Service, "/tasks?queue=timeouts", `{"tasks": [{"id": "not a job's run"}]}`)
	s.WaitEnded(1, rotatest.Job("audit"))
	s.WaitEnded(1, rotatest.Job("timeouts"))
	succeeded, _ = totals()
	assert.InDelta(t, 56, succeeded, 0.02, "counters continue it")

	for query, want := range map[string]string{
		"": "[audit report settle]", "q=payments+CARD": "[settle]", "health=attention": "[settle report]", "kind=follow-up": "[report]",
		"health=blocked": "[report]", "kind=queue": "[timeouts]", "offset=1&limit=1": "[report]", "offset=9": "[]",
	} {
		var names []string
		for _, j := range get[jobsReply](s, "/jobs?"+query).Jobs {
			names = append(names, j.Name)
		}
		assert.Equal(t, want, fmt.Sprint(names), query)
	}

	page := get[jobReply](s, "/job?name=settle&limit=6")
	assert.Equal(t, []int{60, 55, 0}, []int{page.Total, page.Shards[0].Shard, page.Shards[5].Shard}, "trouble comes first")
	line := get[timeline](s, "/job/timeline?name=settle")
	require.Len(t, line.Fires, 1)
	assert.Equal(t, []string{"succeeded", "failed", "failed"}, line.Fires[0].Cells[17:])
	assert.Equal(t, []int{55, 56, 57, 58, 59}, line.Failures[0].Shards)
}
