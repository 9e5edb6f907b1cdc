package queue

import (
	"runtime"
	"sync"
	"time"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/wheel"
)

const (
	// A task is read up to readAhead before its time, so that only the claim is left
	// to make then. Reads start at multiples of readInterval, so that they go in batches.
	readAhead    = time.Second
	readInterval = 50 * time.Millisecond
	// maxWaitingBytes bounds the memory of a queue's tasks that are read and not claimed.
	maxWaitingBytes = 8 << 20
	// batchSize is about what one transaction holds.
	batchSize  = 120
	maxReading = 2 * batchSize
)

// queue decides which of its tasks to read and to claim. It lasts across leases and
// declarations for as long as it has an active task, so a process never runs one task twice at once.
type queue struct {
	set  *Set
	host *host.Host
	name string

	// mu guards the rest, and the queue's partitions and active tasks.
	mu         sync.Mutex
	partitions []*Partition
	workers    int
	// active is by task ID.
	active map[string]*activeTask

	// These follow from the stages of the active tasks; see activeTask.enter.
	reading, working int
	waiting          dueIndex
	waitingBytes     int
	ended            []*activeTask

	timer wheel.Timer
	// wake is the wall time that timer is set for, or zero.
	wake time.Time
	// dispatchDue means that a goroutine has been started for dispatch, and has not begun it.
	dispatchDue bool
	// reportingTo is the session to which a goroutine sends reports, if any.
	reportingTo host.Session
}

func (q *queue) unused() bool {
	return len(q.partitions) == 0 && len(q.active) == 0 && q.reportingTo == nil
}

// wakeUp is called under mu after any change.
func (q *queue) wakeUp() {
	if !q.dispatchDue {
		q.dispatchDue = true
		q.host.Go(q.dispatch)
	}
}

// dispatch starts all the reads and writes that can be made now.
func (q *queue) dispatch() {
	runtime.Gosched() // Let the changes that came with this one arrive, for larger batches.
	q.mu.Lock()
	q.dispatchDue = false
	now := q.host.Clock.Read()
	q.inBatches(q.ended, q.storeEnds)
	q.ended = nil
	workersBusy, nextClaim := q.claimDue(now.Wall)
	nextRead := q.readDue(now.Wall, workersBusy)
	q.setTimer(timeutil.Earliest(nextClaim, nextRead), now)
	q.startReports()
	unused := q.unused()
	q.mu.Unlock()
	if unused {
		q.set.removeIfUnused(q)
	}
}

// inBatches starts a goroutine for each batch. The tasks of a batch have one session.
func (q *queue) inBatches(tasks []*activeTask, process func(host.Session, []*activeTask)) {
	for len(tasks) > 0 {
		session, n := tasks[0].partition.session, 1
		for n < min(len(tasks), batchSize) && tasks[n].partition.session == session {
			n++
		}
		batch := tasks[:n]
		q.host.Go(func() { process(session, batch) })
		tasks = tasks[n:]
	}
}

// claimDue gives the free workers to the tasks that are due. It reports whether
// more are due, or else when the next will be.
func (q *queue) claimDue(now time.Time) (workersBusy bool, next time.Time) {
	var claims []*activeTask
	defer func() { q.inBatches(claims, q.claim) }()
	for {
		id, due, ok := q.waiting.First()
		switch {
		case !ok:
			return false, time.Time{}
		case due > now.UnixMilli():
			return false, time.UnixMilli(due)
		case q.working >= q.workers:
			return true, time.Time{}
		}
		t := q.active[id]
		t.work = t.partition.work
		switch {
		case t.work.Job == nil:
			t.dropUntil(time.UnixMilli(due))
		case t.askSuspects():
			t.enter(working)
			claims = append(claims, t)
		default:
			t.enter(awaitingSuspects)
		}
	}
}

// readDue starts to read the tasks that are due or nearly so, soonest first, and returns
// when there will be more. Past maxWaitingBytes it reads only those that a worker could take now.
func (q *queue) readDue(now time.Time, workersBusy bool) (next time.Time) {
	var reads []*activeTask
	defer func() { q.inBatches(reads, q.read) }()
	for q.reading < maxReading {
		p, id, due := q.firstHint()
		if p == nil {
			break
		}
		next = time.UnixMilli(due)
		if q.waitingBytes < maxWaitingBytes {
			next = readTime(due)
		} else if workersBusy {
			break
		}
		if next.After(now) {
			return next
		}
		p.hints.Remove(id)
		if t := q.activate(p, id); t != nil {
			reads = append(reads, t)
		}
	}
	return time.Time{}
}

func readTime(due int64) time.Time { return time.UnixMilli(due).Add(-readAhead).Truncate(readInterval) }

// firstHint returns the earliest hint of the partitions that may claim, or a nil partition.
func (q *queue) firstHint() (first *Partition, id string, due int64) {
	for _, p := range q.partitions {
		if hint, at, ok := p.hints.First(); ok && p.work.Job != nil && (first == nil || at < due) {
			first, id, due = p, hint, at
		}
	}
	return first, id, due
}

func (q *queue) setTimer(wake time.Time, now clock.Reading) {
	if wake.Equal(q.wake) && !wake.IsZero() {
		return
	}
	q.wake = wake
	q.host.SetTimer(&q.timer, now.Deadline(wake), func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.wake = time.Time{}
		q.wakeUp()
	})
}
