//go:build unix

package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/proxy"
	"github.com/rota/rota/job"
)

const refusedByOld = "is in format 2 and this build knows format 1; upgrade Rota"

// oldFleet returns a fleet of the old release at rest, with those of the storm's jobs
// that are named.
func oldFleet(t *testing.T, ttl time.Duration, replicas int, names ...string) *fleet {
	t.Parallel()
	oldProgram(t)
	heavyTests.RLock()
	t.Cleanup(heavyTests.RUnlock)
	jobs := slices.DeleteFunc(stormJobs(600*time.Millisecond), func(w testJob) bool { return !slices.Contains(names, w.Spec.Name) })
	f := newFleet(t, setup{ttl: ttl, jobs: jobs, seed: seed(), queue: &job.Queue{
		Name: "tasks", Partitions: 4, Backoff: job.Backoff{Min: 50 * time.Millisecond},
	}})
	f.broadcasts = []testJob{{Spec: job.Spec{Name: "broadcast", Schedule: "@every 600ms", Broadcast: true}}}
	for range replicas {
		f.joinOld()
	}
	f.rest()
	return f
}

func (f *fleet) joinStandby() *replica {
	r := f.join()
	f.await(r.name+" to be a ready standby", func() bool {
		health := r.ask(request{}).Health
		return health.Standby && health.Err() == nil
	})
	return r
}

func TestRollingDeployFromFormat1(t *testing.T) {
	f := oldFleet(t, defaultTTL, 2, "all", "wide", "once", "flaky", "source", "middle", "sum")
	old, idleClient := f.live(), f.newOldClient()
	require.NoError(t, idleClient.call("Nodes"))
	stopSubmitting := newSubmitter(f, 200*time.Millisecond).start()

	// The first deploy is rolled back halfway.
	canary := f.joinStandby()
	checks, err := f.Doctor(t.Context())
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(checks), "older nodes running: 2; new nodes waiting as standbys: 1")
	old[0].stop()
	old[0] = f.joinOld()
	canary.stop()
	require.JSONEq(t, `{"version":1}`, f.Value("format"))

	for _, r := range old {
		f.joinStandby()
		f.awaitFires("all", 500*time.Millisecond)
		for _, a := range ledger.Attempts(f.events()) {
			require.Equal(t, format1Commit, a.Build, "%s ran %s beside old nodes", a.Process, a.ID)
		}
		r.stop()
	}
	stopped := time.Now()
	f.awaitFires("sum", 500*time.Millisecond)
	t.Log("from the last old replica's exit to the first new run:", f.attempts("all").between(stopped, time.Now())[0].Start.Sub(stopped))
	stopSubmitting()

	require.ErrorContains(t, idleClient.call("PutTask", f.queue.Name, job.Task{ID: "refused"}), refusedByOld)
	require.ErrorContains(t, f.newOldClient().call("Nodes"), refusedByOld)
	f.finishUndisturbed()
}

func TestKilledInMidMigration(t *testing.T) {
	f := oldFleet(t, shortTTL, 1, "all", "flaky")
	old, late := f.live()[0], f.newOldClient()
	require.NoError(t, late.call("StartLateNode"))

	// The slow link leaves time to kill the standby between the migration's first write and its last.
	victim := f.joinStandby()
	victim.links.set(proxy.Faults{Delay: 300 * time.Millisecond})
	old.stop()
	f.await("the migration to begin", func() bool { return strings.Contains(f.Value("format"), "migratingFrom") })
	victim.kill()

	// An old node that read the format in time now registers, with no new node to stop it.
	require.NoError(t, late.call("ReleaseLateNode"))
	f.await("the late node alone", func() bool {
		nodes, err := f.Nodes(t.Context())
		return err == nil && len(nodes) == 1 && nodes[0].ID == "late"
	})
	require.Contains(t, f.Value("format"), "migratingFrom")
	require.Equal(t, ledger.Done, f.call(f.Client, clustertest.WaitLimit, ledger.Put, job.Task{ID: "meanwhile", At: dueIn(0), Param: string(quick)}))
	_, err := f.Rerun(t.Context(), "flaky", rota.Rerun{})
	require.Error(t, err)

	f.join()
	require.ErrorContains(t, late.call("AwaitLateNode"), refusedByOld)
	require.Zero(t, f.finish().Repeats)
}

// finishFollowUps pauses a job, and returns once a follow-up has succeeded for all of its runs.
func (f *fleet) finishFollowUps(upstream, followUp string) {
	f.await("all shards to pause after the same run", func() bool {
		require.NoError(f.T, f.Pause(f.Ctx, upstream))
		var status rota.JobStatus
		f.await("the runs to end", func() bool {
			status = f.Status(upstream)
			return len(status.Shards) > 0 && len(status.Requests) == 0 &&
				!slices.ContainsFunc(status.Shards, func(s rota.ShardStatus) bool { return s.State != rota.ShardPaused })
		})
		last := status.Shards[0].Since
		even := !slices.ContainsFunc(status.Shards, func(s rota.ShardStatus) bool { return !s.Since.Equal(last) })
		if !even {
			require.NoError(f.T, f.Resume(f.Ctx, upstream))
			f.awaitFires(upstream, 0)
		}
		return even
	})
	f.await("the follow-ups to finish", func() bool {
		h := f.history()
		h.Broadcasts = nil
		return len(ledger.Unfinished(h, ledger.Rest{From: time.Now(), Events: len(h.Events)})) == 0 && len(f.Status(followUp).Requests) == 0
	})
}

// These are the steps that CHANGELOG.md gives.
func TestGoingBackToFormat1(t *testing.T) {
	f := oldFleet(t, defaultTTL, 1, "all", "flaky", "source", "middle", "sum")
	stopSubmitting := newSubmitter(f, 200*time.Millisecond).start()
	upgrade := func() {
		old := f.live()[0]
		f.joinStandby()
		old.stop()
		f.awaitFires("sum", 500*time.Millisecond)
	}
	upgrade()
	stopSubmitting()

	f.finishFollowUps("source", "sum")
	f.live()[0].stop()
	_, err := f.root.Delete(t.Context(), f.Key("leader"))
	require.NoError(t, err)
	_, err = f.root.Put(t.Context(), f.Key("format"), `{"version":1}`)
	require.NoError(t, err)
	f.Client, err = rota.NewClient(f.root, f.Namespace)
	require.NoError(t, err)
	// The old release's tokens are lower, so users clear their record of tokens. To the
	// checker, that is the same as tokens that go on from here.
	cleared := time.Now().UnixMicro()
	f.tokenShift = map[string]int64{f.joinOld().name: cleared}
	require.NoError(t, f.newOldClient().call("Resume", "source"))
	f.rest()

	upgrade()
	f.finishUndisturbed()
}

// An old client that is never idle keeps its session, and does not read the format again.
func TestABusyOldClientAfterTheMigration(t *testing.T) {
	t.Parallel()
	oldProgram(t)
	followUp := testJob{Spec: job.Spec{Name: "report", Shards: 1, After: []string{"source"}}, Takes: time.Hour}
	doomed := testJob{Spec: job.Spec{Name: "doomed", Schedule: "@every 50ms", Timeout: time.Millisecond}, Takes: time.Hour}
	f := newFleet(t, setup{ttl: defaultTTL, drain: time.Millisecond, queue: &job.Queue{Name: "tasks", Partitions: 1}})
	f.jobs = []testJob{{Spec: every(200*time.Millisecond, "source", 1)}, followUp, doomed}
	old, client := f.joinOld(), f.newOldClient()
	f.await("a failure", func() bool {
		open, _ := f.OpenWindows(t.Context(), "doomed", rota.WindowFilter{})
		return len(open) > 0
	})
	f.jobs = f.jobs[:2]
	standby := f.joinStandby()

	var acknowledged atomic.Int64
	refused := make(chan error, 1)
	go func() {
		for {
			err := client.call("PutTask", "tasks", job.Task{ID: fmt.Sprint(acknowledged.Load()), Param: string(quick)})
			if err == nil {
				acknowledged.Add(1)
			} else if !strings.Contains(err.Error(), "may or may not have been stored") {
				refused <- err
				return
			}
			time.Sleep(50 * time.Millisecond)
		}
	}()
	f.await("a task", func() bool { return acknowledged.Load() > 0 })
	old.stop()
	f.await("follow-ups to wait", func() bool { return standby.ask(request{}).Leader && len(f.Status("report").Requests) > 1 })
	cancelled := f.Status("report").Requests[1]
	err := errors.Join(client.call("CancelRequest", "report", cancelled.ID), client.call("DeleteJob", "doomed"))
	if err != nil && strings.Contains(err.Error(), refusedByOld) {
		t.Skip("a busy machine left the old client idle, so it was refused before the grace had passed")
	}
	require.NoError(t, err)

	// A new term begins after the grace.
	_, err = f.root.Put(t.Context(), f.Key("format"), `{"version":2,"migrated":"2020-01-01T00:00:00Z"}`)
	require.NoError(t, err)
	_, err = f.root.Put(t.Context(), f.Key("leader"), `{"permanent":true}`)
	require.NoError(t, err)
	f.await("the migration's end", func() bool { return f.Value("format") == `{"version":2}` })
	require.ErrorContains(t, <-refused, refusedByOld)

	open, err := f.OpenWindows(t.Context(), "report", rota.WindowFilter{From: cancelled.First, To: cancelled.First})
	require.NoError(t, err)
	require.Len(t, open, 1)
	left, err := f.root.Get(t.Context(), f.Key("windows/doomed/"), clientv3.WithPrefix())
	require.NoError(t, err)
	require.Empty(t, left.Kvs)
	require.True(t, f.emptyQueue())
	ran := map[string]bool{}
	for _, a := range f.attempts("tasks") {
		ran[a.TaskID] = true
	}
	for id := range acknowledged.Load() {
		require.True(t, ran[fmt.Sprint(id)], "task %d", id)
	}
}
