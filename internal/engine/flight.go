package engine

import (
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

const (
	// A task that is running on another live node is looked at again this often.
	lookAgain = 500 * time.Millisecond
	// A refused claim waits this long, in case the watch that would explain it has stalled.
	afterRefusal = readGrid
	// A task's end waits this long to share a transaction with a claim.
	endPatience = 8 * time.Millisecond
)

// flight is one task from its hint to its last write. A process has at most one
// flight of a task, across leases too.
type flight struct {
	partition *partition
	id        store.TaskID

	// stage, and the rest but for what taskCall says, are guarded by tasks.mu, or
	// belong to the goroutine that has the flight's batch.
	stage stage
	// again means that another hint came up meanwhile.
	again  bool
	stored store.StoredTask
	// bytes is about the memory that the flight takes while it waits.
	bytes int
	view  *jobView
	// call is set while the handler runs, and end after that.
	call *taskCall
	end  func(task.Record) *task.Record
	// failure is the text that end stores for the handler's error.
	failure string
	// result is what a sub-task leaves if it has succeeded.
	result *store.SubResult
	// suspect means that it has a place among the node's suspects, and overlap is their last answer.
	suspect bool
	overlap failover.Overlap
	// unmarking means that storeOverlap has been called.
	unmarking bool
}

type stage uint8

const (
	grounded stage = iota
	reading
	waiting  // for its time and a worker; it can still be cancelled
	isolated // waiting for other suspects; it too can be cancelled
	claiming // or running: it has a worker
	ending
)

// launch returns nil if the task has a flight already.
func (p *partition) launch(id string) *flight {
	t, f := &p.engine.tasks, &flight{partition: p, id: p.task(id)}
	if other := t.flights[f.id]; other != nil && other.idle() {
		other.land(time.Time{})
	} else if other != nil {
		other.again = true
		return nil
	}
	t.flights[f.id] = f
	p.engine.unsettled.Add(1)
	f.enter(reading)
	return f
}

// idle reports whether the flight only waits, so that it can be dropped and read again.
func (f *flight) idle() bool { return f.stage == waiting || f.stage == isolated }

// enter keeps the queue's account of its flights.
func (f *flight) enter(next stage) {
	q := f.partition.queue
	switch f.stage {
	case reading:
		q.reading--
	case waiting:
		q.waiting.Remove(f.id.ID)
		delete(q.byID, f.id.ID)
		q.waitingBytes -= f.bytes
	case claiming:
		q.working--
	}
	switch f.stage = next; next {
	case reading:
		q.reading++
	case waiting:
		f.bytes = 768 + len(f.stored.Task.Param) + len(f.stored.Task.Checkpoint) + len(f.stored.Task.Error)
		q.waiting.Set(f.id.ID, store.DueMillis(f.stored.Task.Due()))
		q.byID[f.id.ID] = f
		q.waitingBytes += f.bytes
	case claiming:
		q.working++
	case ending:
		q.ended = append(q.ended, f)
	}
}

// land ends the flight. lookAt, if set, is when the task needs another look that
// no watch event will ask for.
func (f *flight) land(lookAt time.Time) {
	e := f.partition.engine
	f.enter(grounded)
	delete(e.tasks.flights, f.id)
	if f.suspect {
		e.isolation.leave(f)
	}
	if e.unsettled.Add(-1); e.stage.Load() >= draining {
		e.progress.raise()
	}
	if f.again {
		lookAt = time.Unix(0, 0)
	}
	// The hint goes to whichever spell of owning the partition is the present one.
	if p := e.tasks.open[store.ShardID{Job: f.id.Queue, Index: f.id.Partition}]; p != nil && !lookAt.IsZero() {
		p.hints.Add(f.id.ID, store.DueMillis(lookAt))
		p.queue.kick()
	}
}

// settle moves each flight of a batch on, under tasks.mu.
func settle(flights []*flight, each func(i int, f *flight, now time.Time)) {
	q := flights[0].partition.queue
	now := q.engine.clock.Read().Wall
	q.engine.tasks.mu.Lock()
	defer q.engine.tasks.mu.Unlock()
	for i, f := range flights {
		each(i, f, now)
	}
	q.kick()
}

func read(session *store.Session, flights []*flight) {
	ids := make([]store.TaskID, len(flights))
	for i, f := range flights {
		ids[i] = f.id
	}
	stored, err := session.LoadTasks(session.Context(), ids...)
	settle(flights, func(i int, f *flight, now time.Time) {
		e := f.partition.engine
		if err != nil || f.again || f.partition.ctx.Err() != nil {
			f.land(time.Time{})
			return
		}
		switch f.stored = stored[i]; {
		case f.stored.Err != nil:
			e.log.Error("a task cannot be read, and will not run", zap.String("queue", f.id.Queue), zap.Error(f.stored.Err))
			f.land(time.Time{})
		case f.stored.Task == nil || f.stored.Task.State == task.Failed:
			f.land(time.Time{})
		case f.stored.Task.Due().Sub(now) > 2*readAhead:
			f.land(f.stored.Task.Due())
		case f.stored.Task.Owner != session.ID() && e.alive(f.stored.Task.Owner):
			f.land(now.Add(readAhead + lookAgain))
		default:
			f.enter(waiting)
		}
	})
}

func claim(session *store.Session, flights []*flight) {
	e := flights[0].partition.engine
	writes, now := make([]store.TaskWrite, len(flights)), e.clock.Read().Wall
	for i, f := range flights {
		was := f.stored.Task
		writes[i] = store.TaskWrite{
			ID: f.id, Was: f.stored, Task: was.Claim(session.ID(), now, rand.Float64()), IfQueue: f.view.rules.Revision,
		}
		if next := writes[i].Task; f.suspect && next.State == task.Running {
			writes[i].Task = next.Beside(f.overlap)
		}
		if was.Owner != session.ID() {
			writes[i].IfGone = was.Owner
		}
	}
	revisions, err := session.StoreTasks(0, writes...)
	settle(flights, func(i int, f *flight, now time.Time) {
		if writes[i].TooLarge {
			f.land(time.Time{})
			return
		}
		if err != nil || revisions[i] == 0 {
			f.land(now.Add(readAhead + afterRefusal))
			return
		}
		if suspicion, _ := f.stored.Task.NextAttempt(); suspicion.CrashedTooOften() {
			e.log.Error("a task keeps killing its node, and is stopped", zap.String("queue", f.id.Queue), zap.String("task", f.id.ID))
		}
		if f.stored.Task, f.stored.Revision = writes[i].Task, revisions[i]; f.stored.Task.State == task.Running {
			go f.run()
		} else {
			f.land(time.Time{})
		}
	})
}

// storeEnds records how handlers returned. If the lease ends first, the task's next
// owner finds it running and recovers it.
func storeEnds(session *store.Session, flights []*flight) {
	defer flights[0].partition.engine.admitErrors(session, flights)()
	writes := make([]store.TaskWrite, len(flights))
	for i, f := range flights {
		writes[i] = store.TaskWrite{ID: f.id, Was: f.stored, Task: f.end(*f.stored.Task), Result: f.result}
	}
	revisions, err := session.StoreTasks(endPatience, writes...)
	for i, f := range flights {
		if err == nil && revisions[i] == 0 {
			_ = f.update(f.end)
		}
	}
	settle(flights, func(_ int, f *flight, _ time.Time) { f.land(time.Time{}) })
}
