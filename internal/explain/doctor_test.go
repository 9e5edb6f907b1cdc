package explain

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/job"
)

func TestEachFaultFailsOnlyItsOwnCheck(t *testing.T) {
	reason := func(health status.Health, alert bool) func(*Cluster) {
		return func(c *Cluster) {
			c.Jobs[0].Reasons = []status.Reason{{Health: health, Shards: []int{3}, Text: "cause", Alert: alert}}
		}
	}
	inUse := func(mib int64) func(*Cluster) {
		return func(c *Cluster) { c.Space.Usage.Space = quota.Measured(mib<<20, mib<<20, 1000<<20) }
	}
	for _, c := range []struct {
		edit        func(*Cluster)
		check, text string
		level       Level
	}{
		{reason(status.Paused, false), "jobs", "1, and all are valid: 1 ok", OK},
		{reason(status.Invalid, true), "jobs", `"pay" shard 3: invalid: cause`, Problem},
		{reason(status.Overdue, true), "shards", "overdue: cause", Problem},
		{reason(status.Failed, true), "runs", "failed: cause", Warning},
		{inUse(650), "etcd space", "650 of 1000 MiB", Warning},
		{inUse(750), "etcd space", "750 of 1000 MiB", Problem},
		{func(c *Cluster) { c.Space.Err = errors.New("denied") }, "etcd space", "denied", Warning},
		{func(c *Cluster) { c.Space.Compactions, c.Space.LastAt = 1, c.Now }, "compaction", "1 by this namespace", Warning},
		{func(c *Cluster) { c.Space.Compactions = 1 }, "compaction", "1 by this namespace", OK},
		{func(c *Cluster) { c.Members[0].Version = "3.5.22" }, "etcd version", "lease bugs", Warning},
		{func(c *Cluster) { c.Members[0].Alarms = []string{"NOSPACE "} }, "etcd", "m1: NOSPACE", Warning},
		{func(c *Cluster) { c.MigratingTo, c.Standbys = 2, 3 }, "format", "running: 1; new nodes waiting as standbys: 3", Warning},
		{func(c *Cluster) { c.WriteErr, c.Reports = errors.New("denied"), nil }, "rights", "denied", Problem},
		{func(c *Cluster) { c.Reports = nil }, "nodes", "a is registered but does not answer", Problem},
		{func(c *Cluster) { c.Nodes, c.Declarations = nil, nil }, "nodes", "no node is running", Problem},
		{func(c *Cluster) { c.Reports["1f"] = Report{Skew: -time.Minute} }, "clocks", "by -1m0s", Warning},
		{func(c *Cluster) { c.Reports["1f"] = Report{Warnings: make([]string, 12)} }, "warnings", "\nand 2 more", Warning},
		{func(c *Cluster) { c.Declarations = nil }, "declarations", `no live node declares "pay"`, Warning},
		{func(c *Cluster) { c.Declarations["pay"][`{"param":"x"}`] = []string{"2e"} }, "replicas", "on param: 2e against a", Warning},
	} {
		cluster := &Cluster{
			Now: hour(12), Members: []Member{{Endpoint: "m1", Version: "3.5.23"}},
			Nodes: map[string]string{"1f": "a"}, Reports: map[string]Report{"1f": {}},
			Jobs:         []status.JobStatus{{Spec: job.Spec{Name: "pay"}, Health: status.OK}},
			Declarations: map[string]Declarations{"pay": {"{}": {"1f"}}},
		}
		inUse(10)(cluster)
		c.edit(cluster)
		var found Check
		for _, check := range Doctor(cluster) {
			if check.Name == c.check {
				found = check
			} else {
				assert.Equal(t, OK, check.Level, "%s: %v", c.text, check)
			}
		}
		assert.Equal(t, c.level, found.Level, c.text)
		assert.Contains(t, found.Text, c.text)
	}
}
