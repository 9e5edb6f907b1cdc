package flow_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/job"
)

type graph map[string]jobstate.Spec

func (g graph) lookup(name string) (jobstate.Spec, bool) {
	v, ok := g[name]
	v.Name = name
	return v, ok
}

func after(upstreams ...string) jobstate.Spec { return jobstate.Spec{Spec: job.Spec{After: upstreams}} }
func on(schedule string) jobstate.Spec {
	return jobstate.Spec{Spec: job.Spec{Schedule: schedule, Shards: 1}}
}

func TestCheck(t *testing.T) {
	both := func(a, b jobstate.Spec) graph { return graph{"z": after("a", "y"), "y": after("b"), "a": a, "b": b} }
	shanghai := jobstate.Spec{Spec: job.Spec{Schedule: "0 10 * * *", TimeZone: "Asia/Shanghai"}}
	for name, c := range map[string]struct {
		graph
		want string
	}{
		"diamond on a delay": {graph{"z": after("x", "y"), "x": after("a"), "y": after("a"), "a": on("@delay 1s")}, ""},
		"hourly and daily":   {both(on("@hourly"), on("0 2 * * *")), ""},
		"two zones":          {both(shanghai, on("0 2 * * *")), `"z" needs a TimeZone, because "a" is in Asia/Shanghai and "y" is in UTC`},
		"weekly and daily":   {both(on("0 0 * * *"), on("0 0 * * MON")), ""},
		"too rare":           {both(on("0 0 29 2 *"), on("0 0 * * MON")), "meet too rarely"},
		"a past one-off":     {both(on("@at 2020-01-01T02:00:00Z"), on("0 2 * * *")), ""},

		"itself":           {graph{"z": after("z")}, `a cycle: "z" runs after "z"`},
		"cycle further up": {graph{"z": after("a"), "a": after("b"), "b": after("a")}, `a cycle: "a" runs after "b" runs after "a"`},
		"queue":            {graph{"z": after("a"), "a": {Queue: true}}, `"a" is a queue`},
		"broadcast":        {graph{"z": after("a"), "a": {Spec: job.Spec{Broadcast: true}}}, `"a" is a broadcast`},
		"other hours":      {both(shanghai, on("0 10 * * *")), `"a" (0 10 * * *, Asia/Shanghai) and "b" (0 10 * * *, UTC) never have`},
		"manual and daily": {both(on("@manual"), on("@daily")), "never have the same scheduled time"},
		"delay and daily":  {both(on("@daily"), on("@delay 1h")), `each shard of "b"`},
		"sharded delay":    {graph{"z": after("a"), "a": {Spec: job.Spec{Schedule: "@delay 1h", Shards: 2}}}, `each shard of "a"`},
		"bad schedule":     {graph{"z": after("a"), "a": on("soon")}, `"a": `},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			unknown, err := flow.Check("z", time.Now(), c.lookup)
			if require.Empty(t, unknown); c.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.want)
			}
		})
	}
}

func TestCheckNamesEachUnknownJobOnce(t *testing.T) {
	unknown, err := flow.Check("z", time.Now(), graph{"z": after("a", "y", "b"), "y": after("a")}.lookup)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, unknown)
}

// Each level doubles the number of paths.
func TestCheckLimitsDepthAndVisitsEachJobOnce(t *testing.T) {
	g := graph{"a0": on("@daily"), "b0": on("@daily")}
	for level := range flow.MaxDepth + 1 {
		v := after(fmt.Sprint("a", level), fmt.Sprint("b", level))
		g[fmt.Sprint("a", level+1)], g[fmt.Sprint("b", level+1)] = v, v
	}
	_, err := flow.Check(fmt.Sprint("a", flow.MaxDepth), time.Now(), g.lookup)
	require.NoError(t, err)
	_, err = flow.Check(fmt.Sprint("a", flow.MaxDepth+1), time.Now(), g.lookup)
	require.ErrorContains(t, err, "longer than the limit")
}
