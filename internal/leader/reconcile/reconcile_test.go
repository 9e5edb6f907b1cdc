package reconcile_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

const hourly = `"schedule":"@hourly"`

// scenario changes a cluster at rest, in which node "a" declares the job "pay" with two shards.
type scenario struct {
	change func(*cluster)
	// edits are all that follow, and check looks at the result.
	edits []string
	check func(t *testing.T, c *cluster, pay *reconcile.Job)
}

func play(t *testing.T, scenarios map[string]scenario) {
	t.Parallel()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.join("a", spec("pay", 2, hourly))
			require.Equal(t, []string{"CreateJob pay", "PutPlan pay"}, describe(c.reconcile().Edits), "one call creates and plans")
			c.converge()
			s.change(c)
			require.Equal(t, s.edits, c.converge())
			if s.check != nil {
				s.check(t, c, c.Jobs["pay"])
			}
		})
	}
}

func TestSpecs(t *testing.T) {
	withParam := spec("pay", 2, hourly, `"param":"v2"`)
	param := func(want string, disputed bool) func(*testing.T, *cluster, *reconcile.Job) {
		return func(t *testing.T, _ *cluster, pay *reconcile.Job) {
			require.Equal(t, []any{want, disputed}, []any{pay.Spec.Param, pay.Disputed})
		}
	}
	put := []string{"PutJob pay"}
	play(t, map[string]scenario{
		"an agreed spec is stored": {func(c *cluster) { c.join("a", withParam) }, put, param("v2", false)},
		"a held spec is not":       {func(c *cluster) { c.HoldSpecs = true; c.join("a", withParam) }, nil, nil},
		"a new job is created while specs are held": {
			func(c *cluster) {
				c.HoldSpecs = true
				c.join("a", spec("pay", 2, hourly), spec("fee", 1, `"paused":true`))
			},
			[]string{"CreateJob fee", "PutPlan fee"},
			func(t *testing.T, c *cluster, _ *reconcile.Job) { require.True(t, c.Jobs["fee"].Paused()) },
		},
		"a draining node disputes a spec": {func(c *cluster) {
			c.join("b", withParam)
			c.Members.SetNode(reconcile.Node{Node: sharding.Node{ID: "b"}, Pages: 1, Draining: true})
		}, put, param("", true)},
		"a dispute ends when the old node leaves": {func(c *cluster) {
			c.join("b", withParam)
			c.converge()
			c.leave("a")
		}, []string{"PutJob pay", "PutPlan pay"}, param("v2", false)},
		"an outdated node does not count": {func(c *cluster) {
			c.join("b", withParam)
			c.Members.SetNode(reconcile.Node{Node: sharding.Node{ID: "b"}, Pages: 1, Outdated: true})
		}, nil, nil},
		"nor does one with a page missing": {func(c *cluster) {
			c.join("b", withParam)
			c.Members.SetNode(reconcile.Node{Node: sharding.Node{ID: "b"}, Pages: 2})
		}, nil, nil},
		"a corrupt page declares nothing": {func(c *cluster) { c.join("b", `"pay":`) }, nil, nil},
		"a job cannot become a broadcast": {func(c *cluster) { c.join("a", spec("pay", 2, hourly, `"broadcast":true`)) }, put, param("", true)},
		"a queue cannot be resized": {
			func(c *cluster) {
				c.join("a", spec("pay", 2, hourly), spec("q", 2, `"queue":true`))
				c.converge()
				c.join("a", spec("pay", 2, hourly), spec("q", 3, `"queue":true`))
			},
			[]string{"PutJob q"},
			func(t *testing.T, c *cluster, _ *reconcile.Job) {
				require.True(t, c.Jobs["q"].Disputed && !c.Jobs["q"].Resizing)
			},
		},
		"a newer build's fields are stored": {
			func(c *cluster) { c.join("a", spec("pay", 2, hourly, `"new":1,"retries":"many"`)) }, put,
			func(t *testing.T, c *cluster, pay *reconcile.Job) {
				require.Contains(t, string(pay.Value), `"new":1,"retries":"many"`)
				require.Equal(t, []string{"a", "a"}, c.reconcile().Plan["pay"])
			},
		},
		"an override stays": {func(c *cluster) {
			c.edit("pay", func(r *jobstate.Record) { *r = r.WithOverride(jobstate.RawSpec{"param": []byte(`"mine"`)}, noon) })
			require.Empty(c.t, c.converge())
			c.join("a", withParam)
		}, put, param("mine", false)},
		"a corrupt job is left alone": {func(c *cluster) { c.putValue("pay", []byte(`{"spec":`)); c.join("b", withParam) }, nil, nil},
		"so is one with no spec":      {func(c *cluster) { c.putValue("pay", []byte(`{"generation":1}`)) }, nil, nil},
		"a pause in the future begins now": {
			func(c *cluster) { c.edit("pay", func(r *jobstate.Record) { *r = r.Pause(noon.AddDate(1, 0, 0)) }) }, put,
			func(t *testing.T, _ *cluster, pay *reconcile.Job) { require.Equal(t, noon, pay.Pauses[0].From) },
		},
	})
}

func TestFollowUpMarks(t *testing.T) {
	follow := func(c *cluster) {
		c.join("a", spec("pay", 2, hourly), spec("fee", 1, hourly, `"timeZone":"Asia/Tokyo"`),
			spec("sum", 1, `"after":["fee"]`), spec("mail", 1, `"after":["pay"]`))
	}
	play(t, map[string]scenario{
		"new jobs have their marks from the start": {
			follow,
			[]string{"CreateJob fee", "CreateJob mail", "CreateJob sum", "PutJob pay", "PutPlan fee", "PutPlan mail", "PutPlan sum"},
			func(t *testing.T, c *cluster, pay *reconcile.Job) {
				require.True(t, pay.Followed && c.Jobs["fee"].Followed && !c.Jobs["sum"].Followed)
				require.Equal(t, "Asia/Tokyo", c.Jobs["sum"].Zone)
			},
		},
		"a removed follower takes its mark along, and a removed upstream leaves its zone": {
			func(c *cluster) {
				follow(c)
				c.converge()
				c.join("a", spec("pay", 2, hourly), spec("sum", 1, `"after":["fee"]`))
				delete(c.Jobs, "mail")
				delete(c.Jobs, "fee")
			},
			[]string{"PutJob pay", "RemovePlan fee", "RemovePlan mail"},
			func(t *testing.T, c *cluster, pay *reconcile.Job) {
				require.False(t, pay.Followed)
				require.Equal(t, "Asia/Tokyo", c.Jobs["sum"].Zone)
			},
		},
	})
}

func TestPlans(t *testing.T) {
	nodes := func(want ...string) func(*testing.T, *cluster, *reconcile.Job) {
		return func(t *testing.T, c *cluster, _ *reconcile.Job) { require.ElementsMatch(t, want, c.Plans["pay"]) }
	}
	planned := []string{"PutPlan pay"}
	play(t, map[string]scenario{
		"a node that joins gets its share":      {func(c *cluster) { c.join("b", spec("pay", 2, hourly)) }, planned, nodes("a", "b")},
		"unless it does not declare the job":    {func(c *cluster) { c.join("b") }, nil, nil},
		"a job that none declares has no nodes": {func(c *cluster) { c.join("a") }, planned, nodes("", "")},
		"with no node the plan stays":           {func(c *cluster) { c.leave("a") }, nil, nodes("a", "a")},
		"a short plan is completed":             {func(c *cluster) { c.Plans["pay"] = []string{"a"} }, planned, nodes("a", "a")},
		"a broadcast has no plan": {
			func(c *cluster) { c.join("a", spec("pay", 2, hourly), spec("all", 1, `"broadcast":true`)) }, []string{"CreateJob all"}, nil,
		},
		"OnlyInspections plans nothing": {func(c *cluster) { c.OnlyInspections = true; c.join("b", spec("pay", 2, hourly)) }, nil, nil},
		"an unknown strategy is reported": {
			func(c *cluster) { c.join("a", spec("pay", 2, hourly, `"strategy":"mine"`)) }, []string{"PutJob pay"},
			func(t *testing.T, c *cluster, _ *reconcile.Job) {
				require.ErrorContains(t, c.reconcile().PlanError, `lacks the strategies ["mine"]`)
			},
		},
	})
}

func TestResizesAndDeletions(t *testing.T) {
	ten, eleven := noon.Add(-2*time.Hour), noon.Add(-time.Hour)
	// resize starts a resize to three shards, from these records.
	resize := func(records ...scheduler.Record) func(*cluster) {
		return func(c *cluster) {
			c.join("a", spec("pay", 3, hourly))
			c.apply(c.reconcile().Edits[0])
			for i, r := range records {
				c.shards["pay"] = append(c.shards["pay"], scheduler.StoredShard{Record: r, Index: i, Revision: 1})
			}
		}
	}
	remove := func(owner string) func(*cluster) {
		return func(c *cluster) {
			c.join("a")
			c.edit("pay", func(r *jobstate.Record) { r.Deleting = true })
			c.shards["pay"] = []scheduler.StoredShard{{Record: scheduler.Record{Owner: owner}}}
		}
	}
	done, behind := scheduler.Record{Since: eleven}, scheduler.Record{Since: ten}
	put, finished := []string{"PutJob pay"}, []string{"FinishResize pay", "PutPlan pay"}
	postponed := func(t *testing.T, _ *cluster, pay *reconcile.Job) {
		require.True(t, pay.Resizing && !pay.ResizeUnderWay(2))
		require.Zero(t, pay.Cut)
	}
	play(t, map[string]scenario{
		"shards at one time end the generation there": {resize(done, done), finished, func(t *testing.T, c *cluster, pay *reconcile.Job) {
			require.Equal(t, []any{int64(2), eleven, 3}, []any{pay.Generation, pay.Since, len(c.Plans["pay"])})
		}},
		"a shard that is behind gets a cut to reach": {resize(done, behind), put, func(t *testing.T, _ *cluster, pay *reconcile.Job) {
			require.Equal(t, []any{int64(1), eleven}, []any{pay.Generation, pay.Cut})
		}},
		"a resize waits for a live owner": {resize(done, scheduler.Record{Since: eleven, Owner: "a"}), nil, nil},
		"but not for a dead one":          {resize(done, scheduler.Record{Since: eleven, Owner: "gone"}), finished, nil},
		"it waits for a request, also on a shard with no record": {func(c *cluster) {
			resize()(c)
			c.requests["pay"] = scheduler.Requests{{Generation: 1, Fires: []time.Time{ten}, Only: []int{1}, ID: 1, Revision: 1}}
		}, nil, nil},
		"a parked shard postpones it, and withdraws the cut": {func(c *cluster) {
			resize(done, behind)(c)
			c.converge()
			c.shards["pay"][1].State = scheduler.Parked
		}, put, postponed},
		"a corrupt record postpones it": {func(c *cluster) {
			resize(done, done)(c)
			c.shards["pay"][0].Err = errors.New("corrupt")
		}, put, postponed},
		"a paused shard postpones it with no read": {func(c *cluster) {
			resize(done, done)(c)
			c.edit("pay", func(r *jobstate.Record) { *r, _ = r.PauseShard(1, noon) })
			require.Empty(c.t, c.Inspect("pay").Reads())
		}, nil, postponed},
		"a follow-up's schedule goes on from its last window": {
			func(c *cluster) {
				c.join("a", spec("pay", 2, `"after":["fee"]`))
				c.converge()
				c.followUpEnd = ten
				c.join("a", spec("pay", 2, hourly))
			},
			[]string{"PutJob pay", "FinishResize pay"},
			func(t *testing.T, _ *cluster, pay *reconcile.Job) { require.Equal(t, ten, pay.Since) },
		},
		"a deletion waits for a live owner": {remove("a"), nil, nil},
		"and then removes the job":          {remove(""), []string{"RemoveJob pay"}, nil},
	})
}

// An owner that leaves during the reads may have written after them.
func TestAnInspectionUsesTheNodesFromBeforeItsReads(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.join("a", spec("pay", 1, hourly))
	c.converge()
	c.join("a", spec("pay", 2, hourly))
	c.apply(c.reconcile().Edits[0])

	in := c.Inspect("pay")
	require.Equal(t, []reconcile.Read{reconcile.ReadRequests, reconcile.ReadShards}, in.Reads())
	in.Shards = []scheduler.StoredShard{{Record: scheduler.Record{Owner: "a", Since: noon}}}
	c.leave("a")
	c.Inspections = []*reconcile.Inspection{in}
	require.Empty(t, reconcile.Reconcile(&c.Snapshot).Edits)

	c.shards["pay"] = in.Shards
	require.Equal(t, []string{"FinishResize pay"}, c.converge())
}

func TestSpecsAreAdmittedWhileThereIsRoom(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.join("n", spec("a", 10), spec("b", 100), spec("c", 10))
	c.Room, c.RoomIsGuess = 50<<10, true
	require.Equal(t, reconcile.Result{MeasureRoom: true}, c.reconcile())

	c.RoomIsGuess = false
	result := c.reconcile()
	require.Equal(t, []string{"CreateJob a", "CreateJob c", "PutPlan a", "PutPlan c"}, describe(result.Edits))
	require.Equal(t, []string{"b"}, sortedKeys(result.NoRoom))

	c.converge()
	c.Room = -1
	c.join("n", spec("a", 5), spec("c", 11))
	result = c.reconcile()
	require.Equal(t, []string{"PutJob a"}, describe(result.Edits), "a job can shrink in a full etcd")
	require.Equal(t, []string{"c"}, sortedKeys(result.NoRoom))
}

func TestCleanRequests(t *testing.T) {
	t.Parallel()
	decode := func(value string) *reconcile.Job { return reconcile.DecodeJob("pay", []byte(value), 1) }
	pay, broadcast := decode(`{"spec":{"shards":2},"generation":1}`), decode(`{"spec":{"shards":1,"broadcast":true},"generation":1}`)
	served := func(index int, owner string) scheduler.StoredShard {
		return scheduler.StoredShard{Index: index, Record: scheduler.Record{Owner: owner, Served: scheduler.Cursor{Revision: 5, ID: 1, Runs: 1}}}
	}
	running := scheduler.StoredShard{}
	running.Requested = &scheduler.RequestedRun{Cursor: scheduler.Cursor{ID: 1}}
	future, removed := noon.AddDate(1, 0, 0), []string{"RemoveRequest pay"}
	for name, c := range map[string]struct {
		job    *reconcile.Job
		at     time.Time
		shards []scheduler.StoredShard
		want   []string
	}{
		"every shard has served it":        {pay, noon, []scheduler.StoredShard{served(0, ""), served(1, "")}, removed},
		"a shard has no record":            {pay, noon, []scheduler.StoredShard{served(0, "")}, nil},
		"the job is gone":                  {nil, noon, nil, removed},
		"the job is corrupt":               {decode("{"), noon, nil, nil},
		"its generation has ended":         {decode(`{"spec":{"shards":2},"generation":2}`), noon, nil, removed},
		"a broadcast's node has not run":   {broadcast, noon, []scheduler.StoredShard{{Record: scheduler.Record{Owner: "a"}}, served(0, "b")}, nil},
		"that node has left":               {broadcast, noon, []scheduler.StoredShard{{}, served(0, "b")}, removed},
		"its time is in the future":        {pay, future, nil, []string{"ReplaceRequest pay"}},
		"a shard has served a future one":  {pay, future, []scheduler.StoredShard{served(0, "")}, nil},
		"a shard has started a future one": {pay, future, []scheduler.StoredShard{running}, nil},
	} {
		requests := scheduler.Requests{{Cause: job.Triggered, Generation: 1, Fires: []time.Time{c.at}, ID: 1, Revision: 5}}
		require.Equal(t, c.want, describe(reconcile.CleanRequests("pay", requests, c.job, c.shards, noon)), name)
	}
}
