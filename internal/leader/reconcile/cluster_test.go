package reconcile_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/sharding"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// cluster is a snapshot that is always up to date, with the keys that a leader does not watch.
type cluster struct {
	reconcile.Snapshot
	t        *testing.T
	revision int64
	shards   map[string][]scheduler.StoredShard
	requests map[string]scheduler.Requests
	// followUpEnd is that of every follow-up.
	followUpEnd time.Time
}

func newCluster(t *testing.T) *cluster {
	return &cluster{
		Snapshot: reconcile.Snapshot{Now: noon, Jobs: map[string]*reconcile.Job{}, Plans: sharding.Plan{}, Room: math.MaxInt64},
		t:        t, shards: map[string][]scheduler.StoredShard{}, requests: map[string]scheduler.Requests{},
	}
}

// spec returns a page's entry for a job. more is further JSON fields.
func spec(name string, shards int, more ...string) string {
	return fmt.Sprintf(`%q:{%s}`, name, strings.Join(append([]string{fmt.Sprintf(`"name":%q,"shards":%d`, name, shards)}, more...), ","))
}

// join registers a node, or replaces its specs.
func (c *cluster) join(id string, specs ...string) {
	c.Members.SetNode(reconcile.Node{Node: sharding.Node{ID: id}, Pages: 1})
	c.Members.SetPage(id, 0, []byte("{"+strings.Join(specs, ",")+"}"))
}

func (c *cluster) leave(id string) {
	c.Members.RemoveNode(id)
	c.Members.RemovePage(id, 0)
}

func (c *cluster) putValue(name string, value []byte) {
	c.revision++
	c.Jobs[name] = reconcile.DecodeJob(name, value, c.revision)
}

func (c *cluster) put(name string, record jobstate.Record) {
	c.putValue(name, []byte(c.encode(record)))
}

func (c *cluster) encode(v any) string {
	value, err := json.Marshal(v)
	require.NoError(c.t, err)
	return string(value)
}

// edit changes a job as an operator does.
func (c *cluster) edit(name string, change func(*jobstate.Record)) {
	record, err := jobstate.DecodeRecord(c.Jobs[name].Value)
	require.NoError(c.t, err)
	change(&record)
	c.put(name, record)
}

// reconcile inspects every job, making only the reads that it is asked for, and calls Reconcile.
func (c *cluster) reconcile() reconcile.Result {
	c.Inspections = nil
	for _, name := range sortedKeys(c.Jobs) {
		in := c.Inspect(name)
		if in == nil {
			continue
		}
		for _, read := range in.Reads() {
			switch read {
			case reconcile.ReadRequests:
				in.Requests = c.requests[name]
			case reconcile.ReadShards:
				in.Shards = c.shards[name]
			case reconcile.ReadFollowUpEnd:
				in.FollowUpEnd = c.followUpEnd
			}
		}
		c.Inspections = append(c.Inspections, in)
	}
	return reconcile.Reconcile(&c.Snapshot)
}

// apply makes an edit if its condition holds.
func (c *cluster) apply(edit reconcile.Edit) {
	name := edit.JobName()
	switch e := edit.(type) {
	case reconcile.CreateJob:
		if c.Jobs[name] == nil {
			record := jobstate.Record{Timeline: e.Timeline}
			require.NoError(c.t, json.Unmarshal(e.Spec, &record.Spec))
			c.put(name, record)
		}
	case reconcile.PutJob:
		if c.Jobs[name] == e.Was {
			c.put(name, e.Record)
		}
	case reconcile.FinishResize:
		if c.Jobs[name] == e.Was {
			c.put(name, e.Record)
			delete(c.shards, name)
		}
	case reconcile.RemoveJob:
		if c.Jobs[name] == e.Was {
			delete(c.Jobs, name)
			delete(c.Plans, name)
			delete(c.shards, name)
		}
	case reconcile.PutPlan:
		c.Plans[name] = e.Nodes
	case reconcile.RemovePlan:
		delete(c.Plans, name)
	default:
		c.t.Fatalf("unexpected edit %T", e)
	}
}

// converge applies edits until Reconcile returns none, and describes them all.
func (c *cluster) converge() (applied []string) {
	for range 10 {
		edits := c.reconcile().Edits
		if len(edits) == 0 {
			return applied
		}
		for _, edit := range edits {
			c.apply(edit)
		}
		applied = append(applied, describe(edits)...)
	}
	c.t.Fatalf("still making edits after %q", applied)
	return nil
}

func describe(edits []reconcile.Edit) (all []string) {
	for _, edit := range edits {
		all = append(all, strings.TrimPrefix(fmt.Sprintf("%T %s", edit, edit.JobName()), "reconcile."))
	}
	return all
}
