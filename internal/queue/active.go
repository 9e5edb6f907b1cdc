package queue

import (
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

type stage uint8

const (
	inactive stage = iota
	reading
	waiting          // for its time and a worker; it can still be cancelled
	awaitingSuspects // waiting for other suspects; it too can be cancelled
	working          // it has a worker, from the start of its claim until its handler has returned
	ending           // its last write is to be made
)

// activeTask is one task from its read to its last write. All of it is guarded by queue.mu, but
// the one goroutine that reads or writes the task in etcd may use stored without the lock.
type activeTask struct {
	partition *Partition
	id        store.TaskID
	stage     stage
	stored    store.StoredTask
	// hinted is the partition that had another hint for the task while it could not be dropped.
	hinted *Partition
	// bytes is about the memory that it takes while it waits.
	bytes int
	// work is as it was when the task got its worker.
	work Work

	// call is set while the handler runs, and end after that.
	call     *call
	progress progress
	end      *end

	// suspect means that it has asked the node's suspects, and overlap is their last answer.
	suspect bool
	overlap failover.Overlap
}

// activate returns nil if the task is active already, and has gone too far to start over.
func (q *queue) activate(p *Partition, id string) *activeTask {
	if other := q.active[id]; other != nil && other.onlyWaits() {
		other.drop()
	} else if other != nil {
		other.hinted = p
		return nil
	}
	t := &activeTask{partition: p, id: store.TaskID{Queue: q.name, Partition: p.index, ID: id}}
	q.active[id] = t
	q.host.Unfinished.Add(1)
	t.enter(reading)
	return t
}

// onlyWaits reports whether the task can be dropped and read again.
func (t *activeTask) onlyWaits() bool { return t.stage == waiting || t.stage == awaitingSuspects }

// isMine reports whether the task, as last read or written, is claimed by this session.
func (t *activeTask) isMine() bool {
	return t.stored.Task != nil && t.stored.Task.Owner == t.partition.session.ID()
}

// enter changes the stage, and the queue's counts with it.
func (t *activeTask) enter(next stage) {
	q := t.partition.queue
	switch t.stage {
	case reading:
		q.reading--
	case waiting:
		q.waiting.Remove(t.id.ID)
		q.waitingBytes -= t.bytes
	case working:
		q.working--
	}
	t.stage = next
	switch next {
	case reading:
		q.reading++
	case waiting:
		const overhead = 768
		record := t.stored.Task
		t.bytes = overhead + len(record.Param) + len(record.Checkpoint) + len(record.Error)
		q.waiting.Set(t.id.ID, store.DueMillis(record.Due()))
		q.waitingBytes += t.bytes
	case working:
		q.working++
	case ending:
		q.ended = append(q.ended, t)
	}
}

// drop forgets the task. The watch gives a new hint if it changes.
func (t *activeTask) drop() { t.dropUntil(time.Time{}) }

// dropUntil is drop for a task that must be looked at again even if it does not change.
func (t *activeTask) dropUntil(due time.Time) {
	q, index := t.partition.queue, t.partition.index
	t.enter(inactive)
	delete(q.active, t.id.ID)
	if t.suspect {
		q.host.Suspects.Leave(t)
	}
	q.host.Decrement(&q.host.Unfinished)
	if t.hinted != nil {
		due, index = time.Unix(0, 0), t.hinted.index
	}
	if due.IsZero() {
		return
	}
	// The partition may have been released and acquired again, so look it up afresh.
	for _, p := range q.partitions {
		if p.index == index {
			p.hints.Add(t.id.ID, store.DueMillis(due))
			q.wakeUp()
		}
	}
}

// askSuspects reports whether a task that is due may be claimed as far as crash isolation is concerned.
func (t *activeTask) askSuspects() (ok bool) {
	suspicion, starts := t.stored.Task.NextAttempt()
	if !starts || !suspicion.Suspect() {
		return true
	}
	t.suspect = true
	t.overlap, ok = t.partition.queue.host.Suspects.Ask(t, suspicion)
	return ok
}

// AskAgain implements host.Suspect. A task that is being claimed ignores it, and is asked again.
func (t *activeTask) AskAgain() {
	q := t.partition.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case t.onlyWaits():
		q.host.Suspects.Unmarked(t)
		t.enter(waiting)
		q.wakeUp()
	case t.call != nil:
		t.progress.overlapChanged = true
		t.storeProgress()
	}
}

// end is how a claimed task is given back.
type end struct {
	// ending is nil if the handler was never called.
	ending *failover.Ending
	at     time.Time
	// result is what a sub-task leaves if it has succeeded.
	result *store.SubResult
}

// ended returns what to store for a task that is given back.
func (t *activeTask) ended(record task.Record) *task.Record {
	if t.end.ending == nil {
		return record.Unclaim()
	}
	return record.End(t.work.Job, *t.end.ending, t.end.at, t.partition.queue.host.Random())
}

// finish frees the task's worker and queues its last write, once no other write is in progress.
func (t *activeTask) finish() {
	switch {
	case t.progress.storing:
		return
	case t.isMine():
		t.enter(ending)
	default:
		t.drop()
	}
	t.partition.queue.wakeUp()
}
