package queue

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/host/hosttest"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/job"
)

// fixture is one open partition, and the session that holds its tasks in memory.
type fixture struct {
	*hosttest.Session
	set       *Set
	partition *Partition
	work      Work

	mu     sync.Mutex
	tasks  map[string]store.StoredTask
	report store.QueueReport
	// checkpointTime is how long the write of a new checkpoint takes.
	checkpointTime time.Duration
}

func newFixture(t *testing.T, workers int, handler job.Handler) *fixture {
	parsed, err := jobstate.Parse("test", []byte(`{"spec":{"name":"q","schedule":"@manual","shards":1},"generation":1}`), 1)
	require.NoError(t, err)
	h := hosttest.New(t)
	f := &fixture{Session: hosttest.NewSession(t, "a"), tasks: map[string]store.StoredTask{}, work: Work{parsed, handler, workers}}
	h.Publish(func(p *host.Permit) { p.Session = f })
	f.set = NewSet(h, Config{Admit: func(context.Context, store.Work) (func(), error) { return func() {}, nil }})
	f.open()
	return f
}

func (f *fixture) open() {
	f.partition = f.set.Open(store.ShardID{Job: "q"}, f, 1)
	f.partition.Update(f.work)
}

func (f *fixture) submit(id string, in time.Duration) {
	f.mu.Lock()
	f.tasks[id] = store.StoredTask{ID: id, Task: &task.Record{State: task.Pending, At: time.Now().Add(in)}, Revision: 1}
	f.mu.Unlock()
	f.hint(id, in)
}

func (f *fixture) hint(id string, in time.Duration) {
	(*hintSink)(f.partition).Changed([]store.Hint{{ID: id, Due: store.DueMillis(time.Now().Add(in))}})
}

func (f *fixture) stored(id string) *task.Record {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tasks[id].Task
}

func (*fixture) FollowTasks(context.Context, string, int, store.HintSink) {}

func (f *fixture) LoadTasks(_ context.Context, ids ...store.TaskID) (tasks []store.StoredTask, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, id := range ids {
		tasks = append(tasks, f.tasks[id.ID])
	}
	return tasks, nil
}

func (f *fixture) StoreTasks(_ time.Duration, writes ...store.TaskWrite) ([]int64, error) {
	if w := writes[0]; w.Task != nil && w.Task.Checkpoint != w.Was.Task.Checkpoint {
		time.Sleep(f.checkpointTime)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	revisions := make([]int64, len(writes))
	for i, w := range writes {
		if f.tasks[w.ID.ID].Revision == w.Was.Revision {
			revisions[i] = w.Was.Revision + 1
			f.tasks[w.ID.ID] = store.StoredTask{ID: w.ID.ID, Task: w.Task, Revision: revisions[i]}
		}
	}
	return revisions, nil
}

func (f *fixture) ReportQueues(reports map[string]store.QueueReport) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.report = reports["q"]
	return nil
}

func TestTasksWaitForTheirTimeAndAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, starts := time.Now(), make(chan string, 3)
		f := newFixture(t, 1, func(_ context.Context, run job.Run) error {
			starts <- run.TaskID + " at " + time.Since(began).String()
			time.Sleep(5 * time.Second)
			return nil
		})
		f.submit("c", time.Minute)
		f.submit("b", 2*time.Second)
		f.submit("a", time.Second)

		time.Sleep(4500 * time.Millisecond)
		f.mu.Lock()
		require.Equal(t, store.QueueReport{Running: 1, Oldest: store.TaskDue{ID: "b", Due: began.Add(2 * time.Second).UTC()}}, f.report)
		f.mu.Unlock()
		require.Equal(t, []string{"a at 1s", "b at 6s", "c at 1m0s"}, []string{<-starts, <-starts, <-starts})

		f.partition.Close()
		time.Sleep(time.Minute)
		require.Nil(t, f.stored("c"), "a claimed task goes on without its partition")
		require.Zero(t, f.report)
		require.Empty(t, f.set.queues)
		require.Zero(t, f.set.host.Unfinished.Load())
	})
}

func TestASlowCheckpointDelaysOnlyItsOwnTasksEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		saved := make(chan error, 1)
		f := newFixture(t, 2, func(ctx context.Context, run job.Run) error {
			if run.TaskID == "slow" {
				go func() { saved <- job.SaveCheckpoint(ctx, "page 2") }()
				time.Sleep(time.Second)
			}
			return nil
		})
		f.checkpointTime = time.Minute
		f.submit("slow", 0)
		require.Error(t, <-saved, "the handler has returned")

		f.submit("quick", 0)
		require.Nil(t, f.stored("quick"))
		require.NotNil(t, f.stored("slow"))
		time.Sleep(time.Minute)
		require.Nil(t, f.stored("slow"))
	})
}

func TestATaskDoesNotOverlapItselfWhenItsPartitionComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		starts := make(chan time.Time, 2)
		f := newFixture(t, 2, func(context.Context, job.Run) error {
			starts <- time.Now()
			time.Sleep(time.Minute)
			return nil
		})
		f.submit("a", 0)
		first := <-starts
		f.partition.Close()
		f.open()
		f.hint("a", 0)
		time.Sleep(2 * time.Minute)
		require.Nil(t, f.stored("a"))
		require.Empty(t, starts, "after %v", first)
	})
}

func TestAClaimIsGivenBackIfTheLeaseHasLapsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 1, func(context.Context, job.Run) error { t.Error("it ran"); return nil })
		f.Lapsed.Store(true)
		f.submit("a", 0)
		require.Equal(t, &task.Record{State: task.Pending, At: time.Now()}, f.stored("a"))
		require.EqualValues(t, 3, f.tasks["a"].Revision)
	})
}
