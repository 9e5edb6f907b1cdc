package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
)

func TestPauseAndResume(t *testing.T) {
	d := newOperatorFixture(t)
	d.node(rota.Config{}, nil, job.Spec{Name: "settle", Schedule: "@manual", Shards: 4})
	d.rota("pause", "settle")
	d.rota("pause", "settle", "--shard", "1-2")
	assert.Contains(t, d.exits(0, "resume", "settle", "--shard", "3").err, "The whole job is still paused")
	left := d.exits(0, "resume", "settle", "--catch-up").err
	assert.Contains(t, left, "Still paused: shards 1-2")
	assert.Regexp(t, `\n2 +\S+ +paused`, d.rota("shards", "settle"))
	assert.Empty(t, d.exits(0, d.advice(left, "resume")...).err)
	assert.Equal(t, rota.JobOK, decoded[rota.JobStatus](d, "jobs", "settle").Health)
	assert.Equal(t, "resume and catch up", decoded[[]rota.AuditEntry](d, "audit", "--limit", "2")[1].Action)
}

func TestSetShowsWhereSettingsComeFrom(t *testing.T) {
	d := newOperatorFixture(t)
	d.node(rota.Config{}, nil, job.Spec{Name: "结算", Schedule: "@manual", Param: "all", Timeout: time.Minute})
	set := d.rota("set", "结算", "--schedule", "0 30 2 1 1 ? 2190", "--zone", "Asia/Tokyo", "--param", "\x1b[31m")
	assert.Contains(t, set, "Fri  2190-01-01T02:30:00+09:00")
	shown := d.rota("jobs", "结算")
	assert.Regexp(t, `schedule +0 30 2 1 1 \? 2190 +override +@manual\n`, shown)
	assert.Regexp(t, `param +\\x1b\[31m +override +all\n`, shown)
	assert.Regexp(t, `timeout +1m0s +code`, shown)
	assert.Contains(t, d.rota("jobs"), "JOB   HEALTH  SHARDS  SCHEDULE           NEXT RUN                   NOTES\n结算  ok      1 ")
	assert.Contains(t, d.exits(exitFailed, "set", "结算", "--schedule", "0 61 * * *").err, "61")

	resized := func(shards int) {
		d.Until("the resize", func() bool {
			j, err := d.Job(t.Context(), "结算")
			return err == nil && len(j.Shards) == shards && !j.Resizing
		})
	}
	d.rota("set", "结算", "--shards", "3", "--shard-params", "0=北京,1=上海")
	resized(3)
	assert.Contains(t, d.rota("shards", "结算"), "\n1      上海 ")
	d.rota("set", "结算", "--restore")
	resized(1)
	assert.NotContains(t, d.rota("jobs", "结算"), "override")
}

func TestDrainWaitsForRuns(t *testing.T) {
	d := newOperatorFixture(t)
	release, export := make(chan struct{}), job.Spec{Name: "export", Schedule: "@manual", Shards: 2}
	d.node(rota.Config{NodeID: "old", Labels: map[string]string{"zone": "a"}}, func(ctx context.Context, _ job.Run) error {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return nil
	}, export)
	d.rota("trigger", "export")
	d.Until("both runs start", func() bool { return len(d.ran("export", job.Triggered)) == 2 })
	d.node(rota.Config{NodeID: "new"}, nil, export)
	d.Until("the second node joins", func() bool { nodes, _ := d.Nodes(t.Context()); return len(nodes) == 2 })

	d.exits(exitTimedOut, "drain", "old", "--timeout", "200ms")
	close(release)
	drained := d.rota("drain", "old", "--wait")
	for _, shard := range decoded[[]rota.ShardStatus](d, "shards", "export") {
		assert.NotEqual(t, "old", shard.Node)
	}
	assert.Regexp(t, `\nold +drained.* zone=a`, d.rota("nodes"))
	d.rota(d.advice(drained, "undrain")...)
	nodes := decoded[[]rota.NodeStatus](d, "nodes")
	require.Len(t, nodes, 2)
	assert.False(t, nodes[1].Drained)
	assert.Contains(t, decoded[[]rota.Check](d, "doctor"), rota.Check{Name: "nodes", Level: rota.LevelOK, Text: "2 running, and all answer"})
}

func TestNextNeedsNoEtcd(t *testing.T) {
	d := newOperatorFixture(t)
	d.env = []string{"ROTA_ENDPOINTS=,"}
	assert.Regexp(t, `^It runs by the calendar of Asia/Shanghai, 12 times within 365 days.
  Sun  2027-01-31T02:00:00\+08:00 .*
  Sun  2027-02-28T02:00:00\+08:00 .*
$`, d.rota("next", "0 0 2 L * ?", "--zone", "Asia/Shanghai", "--count", "2", "--after", "2027-01-01"))
	assert.Len(t, decoded[forecast](d, "next", "@every 5s").Fires, 5)
	assert.Equal(t, "It has no scheduled times left.\n", d.rota("next", "@at 2020-01-01T00:00:00Z"))
}
