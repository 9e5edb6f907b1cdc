package engine

import (
	"runtime"
	"sync"
	"time"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/due"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
	"github.com/rota/rota/wheel"
)

const (
	// A task is read up to readAhead before its time, so that only the claim is left
	// to make then. Reads are timed on a grid, so that they go in batches.
	readAhead = time.Second
	readGrid  = 50 * time.Millisecond
	// maxAhead bounds the memory of a queue's tasks that are read and not claimed.
	maxAhead = 8 << 20
	// batchSize is about what one transaction holds, and maxReading two of those.
	batchSize  = 120
	maxReading = 2 * batchSize
)

// tasks is the node's work on queues. mu guards flights, and all of its queues and partitions.
type tasks struct {
	mu      sync.Mutex
	flights map[store.TaskID]*flight
	open    map[store.ShardID]*partition
	// reportingTo is the session for which reportQueues runs, if any. cancelled is when
	// it first saw that each call was cancelled.
	reportingTo *store.Session
	cancelled   map[*taskCall]time.Time
	// wg waits for the goroutines that follow partitions and report on queues.
	wg sync.WaitGroup
}

// queue moves its tasks from hint to read to claim to end, in batches. Only a
// running handler has a goroutine to itself.
type queue struct {
	engine              *Engine
	name                string
	partitions, workers int

	owned []*partition
	// reading and working count the flights in those stages, with the claiming
	// among the working. waiting and ended hold those in theirs.
	reading, working int
	waiting          due.Index
	waitingBytes     int
	byID             map[string]*flight
	ended            []*flight

	timer wheel.Timer
	// wake is what timer is set for, if anything.
	wake time.Time
	// pumping is set while pump has a goroutine.
	pumping bool
}

// queueFor returns a new queue, or that of an earlier declaration whose tasks are
// still in hand, so that they count against MaxPerNode.
func (e *Engine) queueFor(spec job.Spec) *queue {
	e.tasks.mu.Lock()
	defer e.tasks.mu.Unlock()
	for _, f := range e.tasks.flights {
		if q := f.partition.queue; q.name == spec.Name && q.partitions == spec.Shards {
			return q
		}
	}
	return &queue{engine: e, name: spec.Name, partitions: spec.Shards, workers: spec.MaxPerNode, byID: map[string]*flight{}}
}

// kick is called under tasks.mu after any change.
func (q *queue) kick() {
	if !q.pumping {
		q.pumping = true
		go q.pump()
	}
}

func (q *queue) pump() {
	runtime.Gosched() // Let the changes that came with this one arrive.
	e := q.engine
	e.tasks.mu.Lock()
	defer e.tasks.mu.Unlock()
	q.pumping = false
	now := e.clock.Read()

	inBatches(q.ended, storeEnds)
	q.ended = nil
	backlog, wake := q.claimDue(now.Wall)
	if next := q.readDue(now.Wall, backlog); wake.IsZero() || !next.IsZero() && next.Before(wake) {
		wake = next
	}
	q.arm(wake, now)
	if len(e.tasks.flights) > 0 {
		e.startQueueReports()
	}
}

// inBatches hands flights to a stage, on a goroutine for each batch of one session.
func inBatches(flights []*flight, stage func(*store.Session, []*flight)) {
	for len(flights) > 0 {
		session, n := flights[0].partition.session, 1
		for n < min(len(flights), batchSize) && flights[n].partition.session == session {
			n++
		}
		go stage(session, flights[:n])
		flights = flights[n:]
	}
}

// claimDue gives the free workers to the tasks that are due. It reports whether
// more are, or else when the next will be.
func (q *queue) claimDue(now time.Time) (backlog bool, wake time.Time) {
	var claims []*flight
	defer func() { inBatches(claims, claim) }()
	for {
		id, at, ok := q.waiting.First()
		switch {
		case !ok:
			return false, time.Time{}
		case at > now.UnixMilli():
			return false, time.UnixMilli(at)
		case q.working >= q.workers:
			return true, time.Time{}
		}
		f := q.byID[id]
		if f.view = f.partition.view; f.view == nil {
			f.land(time.UnixMilli(at))
			continue
		}
		if !f.admit() {
			continue
		}
		f.enter(claiming)
		claims = append(claims, f)
	}
}

// readDue starts to read the tasks that are due or nearly so, soonest first, and
// returns when there will be more. Those that wait for their time use up no room
// that a task which is due needs.
func (q *queue) readDue(now time.Time, backlog bool) (wake time.Time) {
	var reads []*flight
	defer func() { inBatches(reads, read) }()
	for q.reading < maxReading {
		p, id, at := q.firstHint()
		if p == nil {
			break
		}
		wake = time.UnixMilli(at)
		if q.waitingBytes < maxAhead {
			wake = readTime(at)
		} else if backlog {
			break
		}
		if wake.After(now) {
			return wake
		}
		p.hints.Remove(id)
		if f := p.launch(id); f != nil {
			reads = append(reads, f)
		}
	}
	return time.Time{}
}

func readTime(due int64) time.Time { return time.UnixMilli(due).Add(-readAhead).Truncate(readGrid) }

func (q *queue) firstHint() (first *partition, id string, at int64) {
	for _, p := range q.owned {
		if hint, due, ok := p.hints.First(); ok && p.view != nil && (first == nil || due < at) {
			first, id, at = p, hint, due
		}
	}
	return first, id, at
}

func (q *queue) arm(wake time.Time, now clock.Reading) {
	if wake.Equal(q.wake) && !wake.IsZero() {
		return
	}
	q.timer.Stop()
	if q.wake = wake; !wake.IsZero() {
		q.timer = q.engine.wheel.AtFunc(now.Deadline(wake), func() {
			q.engine.tasks.mu.Lock()
			defer q.engine.tasks.mu.Unlock()
			q.wake = time.Time{}
			q.kick()
		})
	}
}
