package flow_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
)

func TestResultsAreWholeOrSayWhatIsMissing(t *testing.T) {
	type change = func(*scheduler.Receipt)
	type add = func(*flow.Output)
	value := func(text string) *failover.Bytes {
		if text == "" {
			return nil
		}
		return new(failover.Bytes(text))
	}
	var revision int64
	run := func(shard, since, fire int, result string, changes ...change) add {
		r := scheduler.Receipt{Shard: shard, Shards: 2, Since: at(since), Fire: at(fire), Result: value(result)}
		for _, change := range changes {
			change(&r)
		}
		return func(o *flow.Output) {
			revision++
			o.AddReceipt(r, revision)
		}
	}
	recovered := func(r *scheduler.Receipt) { r.Repeat = failover.Recovered }
	retried := func(r *scheduler.Receipt) { r.Repeat = failover.Retried }
	failed := func(r *scheduler.Receipt) { r.Failed = true }
	first := func(r *scheduler.Receipt) { r.First = true }
	backfill := func(r *scheduler.Receipt) { r.Request = 1 }
	coversBackfill := func(r *scheduler.Receipt) { r.CoversBackfill = true }
	alone := func(r *scheduler.Receipt) { r.Shards = 1 }
	fansOut := func(r *scheduler.Receipt) { r.Queues = []string{"q"} }
	id := func(queue, task string) flow.SubTaskID { return flow.SubTaskID{Fire: at(4), Queue: queue, ID: task} }
	submitted := func(task string) add { return func(o *flow.Output) { o.AddSubmitted(id("q", task)) } }
	done := func(queue, task, result string, repeat failover.Repeat) add {
		return func(o *flow.Output) { o.AddSucceeded(id(queue, task), value(result), repeat) }
	}
	split := run(0, 0, 4, "", alone, fansOut)
	leavesResults, intact := func(o *flow.Output) { o.LeavesResults = true }, func(o *flow.Output) { o.Intact = true }

	for name, c := range map[string]struct {
		adds          []add
		want, missing string
	}{
		"folded":                 {[]add{run(0, 0, 2, "a"), run(0, 2, 4, "b"), run(1, 0, 4, "c")}, "abc", ""},
		"crossing":               {[]add{run(0, 0, 4, "a"), run(1, -1, 3, "b"), run(1, 3, 5, "later")}, "ba", ""},
		"resized":                {[]add{run(0, 0, 2, "a"), run(1, 0, 2, "b"), run(0, 2, 4, "c", alone)}, "abc", ""},
		"backfill within a fold": {[]add{run(0, 0, 4, "a", alone), run(0, 1, 2, "twice", alone)}, "a", ""},
		"new upstream":           {[]add{run(0, 2, 4, "a", first), run(1, 2, 4, "b", first)}, "ab", ""},
		"followed late, no use":  {[]add{run(0, 2, 4, ""), run(1, 3, 4, ""), intact}, "", ""},
		"followed late":          {[]add{run(0, 0, 4, "a"), run(1, 2, 4, "b"), intact}, "ab", "shard 1 of"},
		"cleaned up":             {nil, "", "cleaned up"},
		"start cleaned up":       {[]add{run(0, 2, 4, "", alone)}, "", "shard 0 of"},
		"end missing":            {[]add{run(0, 0, 4, "a"), run(1, 0, 2, "b")}, "ba", "shard 1 of"},
		"shard missing":          {[]add{run(0, 0, 4, "a")}, "a", "shard 1 of"},
		"missing before resize":  {[]add{run(0, 0, 2, "a"), run(0, 2, 4, "c", alone)}, "ac", "shard 1 of"},
		"rerun failed":           {[]add{run(0, 0, 4, "a", alone), run(0, 0, 4, "", alone, failed)}, "", "has failed"},

		"backfill across two runs":     {[]add{run(0, 0, 2, "a", alone), run(0, 1, 3, "twice", alone, backfill), run(0, 2, 4, "b", alone)}, "ab", ""},
		"backfill outlasts a run":      {[]add{run(0, 0, 2, "a", alone), run(0, 0, 3, "twice", alone, backfill), run(0, 2, 4, "b", alone)}, "ab", ""},
		"backfill in a later fold":     {[]add{run(0, 0, 3, "a", alone), run(0, 3, 4, "twice", alone, backfill), run(0, 3, 5, "later", alone)}, "a", ""},
		"backfill widens a run":        {[]add{run(0, 0, 2, "a", alone), run(0, 2, 4, "b", alone), run(0, 1, 4, "c", alone, backfill)}, "ac", "count twice"},
		"covers a followed backfill":   {[]add{run(0, -2, 4, "a", alone, coversBackfill)}, "a", "count twice"},
		"the same after a rerun":       {[]add{run(0, -2, 4, "a", alone, coversBackfill), run(0, -2, 4, "b", alone, backfill)}, "b", "count twice"},
		"covers its window's backfill": {[]add{run(0, 1, 2, "twice", alone, backfill), run(0, 0, 4, "a", alone, coversBackfill)}, "a", ""},

		"optional result":          {[]add{run(0, 0, 4, "a"), run(1, 0, 4, "")}, "a", ""},
		"nobody has results":       {[]add{run(0, 0, 4, ""), run(1, 0, 4, "", recovered)}, "", ""},
		"recovered":                {[]add{run(0, 0, 4, "a"), run(1, 0, 4, "", recovered)}, "a", "was recovered and left no result"},
		"recovered, only shard":    {[]add{run(0, 0, 4, "", alone, recovered), leavesResults}, "", "was recovered"},
		"rerun erases a result":    {[]add{run(0, 0, 4, "a", alone), run(0, 0, 4, "", alone, recovered)}, "", "was recovered"},
		"retried":                  {[]add{run(0, 0, 4, "a"), run(1, 0, 4, "", retried)}, "a", "was retried"},
		"retried, optional result": {[]add{run(0, 0, 2, "a"), run(0, 2, 4, ""), run(1, 0, 4, "", retried)}, "a", ""},
		"recovered, no fan-out":    {[]add{run(0, 0, 4, "", fansOut), run(1, 0, 4, "", recovered)}, "", "was recovered"},

		"sub-tasks":           {[]add{split, submitted("x"), done("q", "x", "a", ""), submitted("y"), done("q", "y", "", "")}, "a", ""},
		"sub-task deleted":    {[]add{split, submitted("x"), done("q", "y", "a", "")}, "a", `sub-task "x"`},
		"sub-task recovered":  {[]add{split, done("q", "x", "", failover.Recovered), done("q", "y", "a", "")}, "a", "was recovered"},
		"other queue has any": {[]add{split, done("q", "x", "", failover.Recovered), done("r", "x", "a", "")}, "a", ""},
		"sub-task repeated":   {[]add{split, done("q", "x", "a", ""), done("q", "x", "", failover.Recovered)}, "a", ""},
		"format 1":            {[]add{split, done("", "x", "a", ""), done("", "y", "old", ""), done("q", "y", "b", "")}, "ab", ""},
	} {
		t.Run(name, func(t *testing.T) {
			output := flow.Output{Job: "top", Window: flow.Span{Since: at(0), At: at(4)}}
			for _, add := range c.adds {
				add(&output)
			}
			results, missing := output.Results()
			var got strings.Builder
			for _, result := range results {
				got.WriteString(result.Value)
			}
			require.Equal(t, c.want, got.String())
			require.Equal(t, c.missing == "", missing == "", missing)
			require.Contains(t, missing, c.missing)
		})
	}
}

func TestABackfillWithinAWiderRunEndsNoWindow(t *testing.T) {
	a := upstream("a", 0, 30)
	for since := 0; since < 20; since += 10 {
		a.Put(scheduler.Receipt{Since: at(since), Fire: at(since + 10), Shards: 1, Request: 1}, 2, 0, at(40))
	}
	require.Equal(t, "(0,30]", release(&flow.State{}, nil, a))
}

func TestAWindowThatEndsOnABackfillNeedsTheLaterReceipts(t *testing.T) {
	output := flow.Output{Window: flow.Span{Since: at(0), At: at(10)}}
	output.AddReceipt(scheduler.Receipt{Since: at(0), Fire: at(10), Shards: 1, Request: 1}, 2)
	require.False(t, output.EndsEvenly())
	output.AddReceipt(scheduler.Receipt{Since: at(0), Fire: at(10), Shards: 1, Failed: true}, 1)
	require.True(t, output.EndsEvenly())
}
