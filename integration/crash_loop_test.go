//go:build unix

package integration

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/job"
)

// restartUntil keeps one replica up, so that all suspects meet in one process.
func (f *fleet) restartUntil(what string, done func() bool) {
	f.Helper()
	f.await(what, func() bool {
		finished := done()
		if len(f.live()) == 0 {
			f.join()
		}
		return finished
	})
}

func (f *fleet) task(id string) rota.TaskStatus {
	status, _ := f.GetTask(f.Ctx, f.queue.Name, id)
	return status
}

func (f *fleet) put(id string, at time.Time, how behavior) {
	require.Equal(f.T, ledger.Done, f.call(f.Client, clustertest.WaitLimit, ledger.Put, job.Task{ID: id, At: at, Param: string(how)}))
}

func TestOnlyTheTaskThatKillsItsProcessIsStopped(t *testing.T) {
	t.Parallel()
	long := testJob{Spec: every(time.Second, "long", 1), Gated: true}
	queue := &job.Queue{Name: "tasks", Partitions: 4}
	f := startFleet(t, 1, setup{ttl: shortTTL, jobs: []testJob{long}, queue: queue})
	_, open := f.holdRuns(long)
	fix := f.turnOn(crashesOn)
	at, healthy := dueIn(time.Second), 0
	putHealthy := func(at time.Time) { healthy++; f.put(fmt.Sprint("healthy-", healthy), at, brief) }
	for range 31 {
		putHealthy(at)
	}
	f.put("poison", at, crashing)

	f.restartUntil("the task to be stopped", func() bool {
		if len(f.live()) == 0 {
			putHealthy(dueIn(0))
		}
		return f.task("poison").State == rota.TaskFailed
	})
	require.NotEqual(t, rota.ShardParked, f.Status("long").Shards[0].State)
	open()
	f.await("the healthy tasks to succeed", func() bool {
		counts, err := f.CountTasks(t.Context(), queue.Name)
		require.LessOrEqual(t, counts.Failed, 1)
		return err == nil && counts == rota.TaskCounts{Failed: 1}
	})
	fix() // Coming to rest retries it.
	f.finish()
}

func TestARunAndARecurringTaskThatKillTheirProcessAreStopped(t *testing.T) {
	t.Parallel()
	crashingJob := testJob{Spec: every(time.Second, "poisoned", 1), Poisoned: true}
	queue := &job.Queue{Name: "tasks", Partitions: 1}
	f := startFleet(t, 1, setup{ttl: shortTTL, jobs: []testJob{crashingJob}, queue: queue})
	open := f.turnOn(gateClosed)
	f.put("innocent", dueIn(0), hanging)
	f.await("the innocent task to start", func() bool { return f.task("innocent").State == rota.TaskRunning })
	fix := f.turnOn(crashesOn)

	recurring := job.Task{ID: "tenant", Schedule: "@every 1s", Param: string(crashing)}
	submit := func() { require.NoError(t, f.PutTask(t.Context(), queue.Name, recurring)) }
	f.restartUntil("the run and the recurring task to be stopped", func() bool {
		if len(f.live()) == 0 {
			submit() // As a service does at each start.
		}
		return f.task("tenant").State == rota.TaskFailed && f.Status("poisoned").Shards[0].State == rota.ShardParked
	})
	submit()
	require.Equal(t, rota.TaskFailed, f.task("tenant").State)
	open()
	f.await("the innocent task to succeed", func() bool { return f.task("innocent").State == "" })

	fix()
	require.NoError(t, f.RetryTask(t.Context(), queue.Name, "tenant"))
	var runs, succeeded attempts
	f.await("the recurring task to resume", func() bool {
		runs = f.attempts(queue.Name).where(func(a *ledger.Attempt) bool { return a.TaskID == "tenant" })
		succeeded = runs.where(func(a *ledger.Attempt) bool { return a.Outcome == ledger.Succeeded })
		return len(succeeded) > 1
	})
	require.Equal(t, runs[0].ID, succeeded[0].ID)
	require.Equal(t, runs[0].Since, succeeded[0].Since)
	require.Equal(t, succeeded[0].ScheduledAt, succeeded[1].Since)
}
