package simulation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

const (
	partitions  = 2
	recurringID = "recurring"
	poisonID    = "poison"
)

// taskAccount follows one task from its submission.
type taskAccount struct {
	id        store.TaskID
	due       time.Time
	cancelled bool
	last      *attempt
	// windows holds a recurring task's open windows.
	windows window.Windows
}

func (t *taskAccount) stored(e *etcd) store.StoredTask {
	return store.DecodeTask(t.id.ID, e.keys[t.id.Key()])
}

func (w *world) submitTasks(within time.Duration) {
	for i := range pick(w, 0, 4, 16) {
		id := strconv.Itoa(i)
		w.after(w.upTo(within), nil, func() { w.submit(job.Task{ID: id, At: w.time().Add(w.upTo(4 * time.Second))}) })
	}
	if w.oneIn(4) {
		w.submit(job.Task{ID: recurringID, Schedule: "@every 2s"})
	}
	if w.poisonTask {
		for _, id := range []string{poisonID, "slow-1", "slow-2", "slow-3"} {
			w.submit(job.Task{ID: id})
		}
	}
}

// submit stores a task, and may cancel or move it at about the time when it is claimed.
func (w *world) submit(submitted job.Task) {
	t := &taskAccount{id: store.TaskID{Queue: queueName, Partition: w.rand.IntN(partitions), ID: submitted.ID}}
	w.tasks[submitted.ID] = t
	_ = w.editTask(t, func(*task.Record) (*task.Record, error) { return task.Submit(nil, submitted, w.time()) })
	if submitted.At.IsZero() {
		return
	}
	t.due = submitted.At
	w.after(t.due.Sub(w.time())+w.upTo(200*time.Millisecond)-100*time.Millisecond, nil, func() {
		switch w.rand.IntN(4) {
		case 0:
			err := w.editTask(t, func(stored *task.Record) (*task.Record, error) { return stored.Cancel() })
			t.cancelled = err == nil
			if t.cancelled {
				w.totals.TaskCancelsWon++
			} else {
				w.totals.TaskCancelsLost++
			}
		case 1:
			due := t.due.Add(time.Second)
			if w.editTask(t, func(stored *task.Record) (*task.Record, error) { return stored.Move(due) }) == nil {
				t.due = due
			}
		}
	})
}

// editTask is a client's edit. For a task that has been submitted, it is too late once that is gone.
func (w *world) editTask(t *taskAccount, edit func(*task.Record) (*task.Record, error)) error {
	was := t.stored(&w.etcd)
	if was.Task == nil && !t.due.IsZero() {
		return task.ErrTooLate
	}
	next, err := edit(was.Task)
	if err == nil {
		w.etcd.writeTask("a client", store.TaskWrite{ID: t.id, Was: was, Task: next})
	}
	return err
}

func (e *etcd) writeTask(writer string, write store.TaskWrite) (revision int64) {
	w, was, next := e.world, write.Was.Task, write.Task
	revision = e.apply(write.Change()).Revision
	if w.tracing {
		w.logf("%s writes task %s as %s: revision %d", writer, write.ID.ID, mustJSON(next), revision)
	}
	wasRunning, running := was != nil && was.State == task.Running, next != nil && next.State == task.Running
	switch {
	case revision == 0 && write.IfQueue != 0:
		w.totals.RefusedClaims++
		return 0
	case revision == 0:
		return 0
	case wasRunning && was.Owner != writer && e.registered(was.Owner) && (!running || next.Owner != was.Owner):
		w.failf("%s takes task %s from %s, which is alive", writer, write.ID.ID, was.Owner)
	case wasRunning && running && was.Newest && !next.Newest:
		w.totals.TaskOverlaps++
	case next != nil && next.State == task.Failed && next.CrashedTooOften():
		w.totals.TasksStopped++
	}
	hint := hintOf(write.ID, e.keys[write.ID.Key()])
	e.publish(func(n *node, _ *store.Update) {
		for _, f := range n.followers {
			// A node does not need to hear of its own claims.
			if f.partition == write.ID.Partition && f.loadedAt < revision && (!running || next.Owner != f.lease) {
				f.sink.Changed([]store.Hint{hint})
			}
		}
	})
	return revision
}

func hintOf(id store.TaskID, entry store.Entry) store.Hint {
	return store.Hint{ID: id.ID, Due: store.DueOf(entry.Value)}
}

// follower is a watch on a partition.
type follower struct {
	lease     string
	partition int
	loadedAt  int64
	sink      store.HintSink
}

// FollowTasks loads the hints, and then watches. What changed during the load is delivered with it.
func (s *session) FollowTasks(ctx context.Context, _ string, partition int, sink store.HintSink) {
	w, e := s.node.world, &s.node.world.etcd
	s.call(0, func() {}, func() {
		var hints []store.Hint
		for _, id := range slices.Sorted(maps.Keys(w.tasks)) {
			if t := w.tasks[id]; t.id.Partition == partition {
				hints = append(hints, hintOf(t.id, e.keys[t.id.Key()]))
			}
		}
		sink.Loaded(hints)
		s.node.followers = append(s.node.followers, follower{s.lease, partition, e.revision, sink})
	})
}

func (s *session) LoadTasks(_ context.Context, ids ...store.TaskID) (tasks []store.StoredTask, _ error) {
	w := s.node.world
	err := s.await(0, func() {
		for _, id := range ids {
			tasks = append(tasks, w.tasks[id.ID].stored(&w.etcd))
		}
	})
	return tasks, err
}

func (s *session) StoreTasks(_ time.Duration, writes ...store.TaskWrite) ([]int64, error) {
	w, revisions := s.node.world, make([]int64, len(writes))
	err := s.await(w.latency, func() {
		for i := range writes {
			write, t := &writes[i], w.tasks[writes[i].ID.ID]
			if write.Task != nil && write.Task.ChangesWindows() {
				write.Task = write.Task.ApplyTo(&t.windows)
			}
			revisions[i] = w.etcd.writeTask(s.lease, *write)
		}
	})
	return revisions, err
}

func (s *session) ReportQueues(map[string]store.QueueReport) error { return nil }

func (n *node) handleTask(ctx context.Context, run job.Run) error {
	w, a := n.world, n.newAttempt(ctx, run)
	w.taskStarted(a)
	switch {
	case run.TaskID == poisonID && !w.calm:
		w.after(100*time.Millisecond, n, func() { n.exit("is killed by a task") })
	case strings.HasPrefix(run.TaskID, "slow") && !w.calm:
		w.after(20*time.Second, n, func() { a.finish(nil) })
	default:
		a.work(w.queue.Timeout, &w.totals.TaskCheckpoints)
	}
	return a.wait()
}

func (w *world) taskStarted(a *attempt) {
	w.totals.TaskRuns++
	t := w.tasks[a.TaskID]
	stored, last := t.stored(&w.etcd).Task, t.last
	t.last = a
	workers := 1
	for _, other := range a.node.running {
		if other.TaskID != "" {
			workers++
		}
	}
	switch {
	case t.cancelled:
		w.failf("%s starts, though it was cancelled", a.ID)
	case stored == nil || stored.State != task.Running || stored.Owner != a.lease || !w.etcd.registered(a.lease):
		w.failf("%s starts %s without a claim", a.lease, a.ID)
	case w.overlapping(a) != nil:
		w.failf("%s starts while it is running", a.ID)
	case a.began.Before(a.ScheduledAt) || a.began.Before(t.due):
		w.failf("%s starts early", a.ID)
	case workers > w.queue.MaxPerNode:
		w.failf("%s runs %d tasks at once", a.node.name, workers)
	case last != nil && last.ID == a.ID:
		w.checkTaskRepeat(a, last)
	case last != nil && a.TaskID != recurringID:
		w.failf("%s has had another ID", a.ID)
	case last != nil:
		w.totals.RecurringRuns++
		// A run that was stopped for its crashes may have had no handler.
		if !a.Since.Equal(last.ScheduledAt) && !t.windows.Open.Has(window.Window{Since: last.ScheduledAt, At: a.Since}) {
			w.failf("%s begins at %v, and the run before ended at %v", a.ID, a.Since, last.ScheduledAt)
		}
	}
}

func (w *world) checkTaskRepeat(a, last *attempt) {
	switch {
	case a.Checkpoint < last.saved:
		w.failf("%s has checkpoint %q, though %q was saved", a.ID, a.Checkpoint, last.saved)
	case a.Attempt != last.Attempt:
		w.totals.TaskRetries++
		if a.Attempt != last.Attempt+1 || a.Attempt > w.queue.Retries+1 || last.err == nil || job.IsPermanent(last.err) {
			w.failf("%s makes attempt %d after attempt %d ended with %v", a.ID, a.Attempt, last.Attempt, last.err)
		}
	case !a.Recovered:
		w.failf("%s is repeated without Recovered", a.ID)
	case !last.mayBeRepeated():
		w.failf("%s is repeated with no crash, lapse or drain timeout", a.ID)
	default:
		w.totals.TaskRepeats++
	}
}

// taskProblem says which task has yet to succeed, fail or be cancelled, or to recur after a time.
func (w *world) taskProblem(since time.Duration) string {
	for _, id := range slices.Sorted(maps.Keys(w.tasks)) {
		t := w.tasks[id]
		switch stored := t.stored(&w.etcd).Task; {
		case stored == nil && !t.cancelled && (t.last == nil || !t.last.returned || t.last.err != nil):
			w.failf("task %s is gone, and has not succeeded", id)
		case stored == nil:
		case stored.State == task.Failed:
			if !stored.CrashedTooOften() && !stored.Stopped && (t.last == nil || t.last.err == nil || errors.Is(t.last.err, job.ErrYield)) {
				w.failf("task %s is failed, and no attempt has failed", id)
			}
		case id != recurringID || t.last == nil || t.last.started <= since:
			return "task " + id + " does not run"
		}
	}
	return ""
}
