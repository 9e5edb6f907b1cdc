package queue

import (
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

const (
	// A task that is running on another live node is read again this often.
	recheckRunning = 500 * time.Millisecond
	// A refused claim waits this long, in case the watch that would explain it has stalled.
	recheckRefused = readInterval
	// A task's end waits this long to share a transaction with a claim.
	endDelay = 8 * time.Millisecond
)

// afterBatch takes the lock, and moves each task of a batch on.
func (q *queue) afterBatch(tasks []*activeTask, each func(i int, t *activeTask, now time.Time)) {
	now := q.host.Clock.Read().Wall
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, t := range tasks {
		each(i, t, now)
	}
	q.wakeUp()
}

func (q *queue) read(session host.Session, tasks []*activeTask) {
	ids := make([]store.TaskID, len(tasks))
	for i, t := range tasks {
		ids[i] = t.id
	}
	stored, err := session.LoadTasks(session.Context(), ids...)
	alive := q.host.Permit().Alive
	q.afterBatch(tasks, func(i int, t *activeTask, now time.Time) {
		if err != nil || t.hinted != nil || t.partition.ctx.Err() != nil {
			t.drop()
			return
		}
		t.stored = stored[i]
		switch record := t.stored.Task; {
		case t.stored.Err != nil:
			q.host.Log.Error("a task cannot be read, and will not run", zap.String("queue", q.name), zap.Error(t.stored.Err))
			t.drop()
		case record == nil || record.State == task.Failed:
			t.drop()
		case record.Due().Sub(now) > 2*readAhead:
			t.dropUntil(record.Due())
		case record.Owner != session.ID() && alive(record.Owner):
			t.dropUntil(now.Add(readAhead + recheckRunning))
		default:
			t.enter(waiting)
		}
	})
}

func (q *queue) claim(session host.Session, tasks []*activeTask) {
	writes, now := make([]store.TaskWrite, len(tasks)), q.host.Clock.Read().Wall
	for i, t := range tasks {
		was := t.stored.Task
		claimed := was.Claim(session.ID(), now, q.host.Random())
		if t.suspect && claimed.State == task.Running {
			claimed = claimed.Beside(t.overlap)
		}
		writes[i] = store.TaskWrite{ID: t.id, Was: t.stored, Task: claimed, IfQueue: t.work.Job.Revision}
		if was.Owner != session.ID() {
			writes[i].IfGone = was.Owner
		}
	}
	revisions, err := session.StoreTasks(0, writes...)
	q.afterBatch(tasks, func(i int, t *activeTask, now time.Time) {
		if writes[i].TooLarge {
			t.drop()
			return
		}
		if err != nil || revisions[i] == 0 {
			t.dropUntil(now.Add(readAhead + recheckRefused))
			return
		}
		if suspicion, _ := t.stored.Task.NextAttempt(); suspicion.CrashedTooOften() {
			q.host.Log.Error("a task keeps crashing its node, and is stopped", zap.String("queue", q.name), zap.String("task", t.id.ID))
		}
		t.stored.Task, t.stored.Revision = writes[i].Task, revisions[i]
		if t.stored.Task.State == task.Running {
			q.host.GoHandler(t.run)
		} else {
			t.drop() // The claim only recorded a crash.
		}
	})
}

// storeEnds records how handlers returned. If the lease ends first, each task's next
// owner finds it running and recovers it.
func (q *queue) storeEnds(session host.Session, tasks []*activeTask) {
	landed := q.admitErrors(session, tasks)
	writes := make([]store.TaskWrite, len(tasks))
	for i, t := range tasks {
		writes[i] = store.TaskWrite{ID: t.id, Was: t.stored, Task: t.ended(*t.stored.Task), Result: t.end.result}
	}
	revisions, err := session.StoreTasks(endDelay, writes...)
	for i, t := range tasks {
		if err == nil && revisions[i] == 0 {
			_ = t.update(t.ended, t.end.result) // It fails only if the task is no longer this node's to write.
		}
	}
	landed()
	q.afterBatch(tasks, func(_ int, t *activeTask, _ time.Time) { t.drop() })
}
