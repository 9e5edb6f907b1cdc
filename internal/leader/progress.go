package leader

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/store"
)

// progressReader implements flow.ProgressReader for one follow-up. The leader watches neither tasks
// nor open windows, so it polls them for as long as steps ask about them.
type progressReader struct {
	*followUps
	name string
	// ctx is that of the present step, and steps is its number.
	ctx   context.Context
	steps int

	// subTasks is by the end of a window, in microseconds, and runs is by job.
	subTasks map[int64]*subTaskPoll
	runs     map[string]*runsPoll
	// readTook is how long the latest read of a window's sub-tasks took.
	readTook time.Duration
	// waiting counts the windows that this step has asked about so far, by their progress.
	waiting map[flow.Progress]int
}

// maxPollDelay is the longest time between two reads, unless many windows or follow-ups need them.
const maxPollDelay = 2 * time.Second

// subTaskPoll is what is known of one window's sub-tasks.
type subTaskPoll struct {
	began, read time.Time
	// askedIn is the last step that asked.
	askedIn  int
	progress flow.Progress
	queue    string
}

// nextRead spaces reads so that they take about a tenth of the time, and add about a tenth
// to the wait. A window behind older waiting ones is read less often, or a backlog would
// leave the leader no time to release anything.
func (p *subTaskPoll) nextRead(readTook time.Duration, older int) time.Time {
	forAge := min(p.read.Sub(p.began)/10, maxPollDelay)
	forCost := min(10*readTook, maxPollDelay) * time.Duration(older+1)
	return p.read.Add(max(5*time.Millisecond, forAge, forCost))
}

// runsPoll is what a job had left to do when it was last read.
type runsPoll struct {
	flow.Unfinished
	// readIn and askedIn are steps. Another read is allowed from next on.
	readIn, askedIn int
	next            time.Time
}

// step calls state.Step, and stops polling for whatever that did not ask about.
func (r *progressReader) step(ctx context.Context, state flow.State, in flow.Input) flow.Decision {
	r.ctx, r.waiting, in.Reader = ctx, map[flow.Progress]int{}, r
	r.steps++
	decision := state.Step(in)
	maps.DeleteFunc(r.subTasks, func(_ int64, p *subTaskPoll) bool { return p.askedIn != r.steps })
	maps.DeleteFunc(r.runs, func(_ string, p *runsPoll) bool { return p.askedIn != r.steps })
	return decision
}

// SubTasks implements flow.ProgressReader.
func (r *progressReader) SubTasks(window flow.Window) (flow.Progress, string) {
	now, id := time.Now(), window.At.UnixMicro()
	poll := r.subTasks[id]
	if poll == nil {
		poll = &subTaskPoll{began: now}
	}
	if poll.read.IsZero() || !now.Before(poll.nextRead(r.readTook, r.waiting[poll.progress])) {
		left, err := SubTasksLeft(r.ctx, r.Store, window)
		poll.read, r.readTook = time.Now(), time.Since(now)
		if err == nil && left.Progress >= flow.Finished {
			return left.Progress, left.Queue
		} else if err == nil {
			poll.progress, poll.queue = left.Progress, left.Queue
		}
	}
	r.subTasks[id], poll.askedIn = poll, r.steps
	r.wakeAt(r.name, poll.nextRead(r.readTook, r.waiting[poll.progress]))
	r.waiting[poll.progress]++
	return poll.progress, poll.queue
}

// SubTasks says how far the sub-tasks of one fire on one queue have come.
type SubTasks struct {
	Queue, Prefix string
	Progress      flow.Progress
	// Failed is one that has failed, if any has.
	Failed store.StoredTask
}

// SubTasksLeft returns the sub-tasks that a window waits for, preferring failed ones.
// If there are none, its Progress is flow.Finished.
func SubTasksLeft(ctx context.Context, s *store.Store, window flow.Window) (SubTasks, error) {
	left := SubTasks{Progress: flow.Finished}
	for _, fire := range slices.Concat(window.Fires, window.Crossing) {
		for _, queue := range fire.Queues() {
			entry, err := s.Job(ctx, queue)
			if err != nil {
				return left, err
			}
			found := SubTasks{Queue: queue, Prefix: store.FirePrefix(fire.Job, fire.At), Progress: flow.Deleted}
			q, ok := store.DecodeQueue(entry)
			if !ok {
				if entry.Exists() {
					found.Progress = flow.Paused // Its record is corrupt.
				}
				return found, nil
			}
			within := store.TaskRange{Prefix: found.Prefix}
			if tasks, _, err := s.Tasks(ctx, &q, within, 1); err != nil {
				return left, err
			} else if len(tasks) == 0 {
				continue
			}
			failed, _, err := s.FailedTasks(ctx, &q, within, 1)
			switch {
			case err != nil:
				return left, err
			case len(failed) > 0 && failed[0].Task != nil:
				found.Progress, found.Failed = flow.Failed, failed[0]
				return found, nil
			case q.Paused():
				found.Progress = flow.Paused
			default:
				found.Progress = flow.Pending
			}
			if left.Progress == flow.Finished {
				left = found
			}
		}
	}
	return left, nil
}

// Runs implements flow.ProgressReader. Only a read made in this step can show that nothing is open.
func (r *progressReader) Runs(job string, span flow.Span) flow.Progress {
	poll, now := r.runs[job], time.Now()
	if poll == nil {
		poll = &runsPoll{}
		r.runs[job] = poll
	}
	if poll.askedIn != r.steps && !now.Before(poll.next) {
		if read, err := readUnfinished(r.ctx, r.Store, job); err == nil {
			poll.Unfinished, poll.readIn = read, r.steps
		}
		// All follow-ups together spend about a tenth of the time on this. One slow read
		// must not delay a follow-up for long.
		poll.next = time.Now().Add(max(50*time.Millisecond, min(10*time.Since(now), maxPollDelay/10)*time.Duration(len(r.wakes)+1)))
	}
	poll.askedIn = r.steps
	progress, fresh := poll.Progress(span), poll.readIn == r.steps
	switch {
	case !fresh && progress != flow.Failed:
		progress = flow.Unknown
	case progress == flow.Finished:
		// A run closes its window and leaves its receipt in one write. The feed may not have delivered it yet.
		if revision, err := r.Store.LastReceipt(r.ctx, job, span); err == nil && revision <= r.receiptsOf(job).Revision(span) {
			return flow.Finished
		}
		progress = flow.Unknown
	}
	if soonest := now.Add(maxPollDelay); fresh && progress != flow.Unknown && poll.next.Before(soonest) {
		r.wakeAt(r.name, soonest)
	} else {
		r.wakeAt(r.name, poll.next)
	}
	return progress
}

// readUnfinished reads in the order in which a requested run moves: it is requested,
// in progress, and then open if it has failed.
func readUnfinished(ctx context.Context, s *store.Store, job string) (u flow.Unfinished, _ error) {
	entry, err := s.Job(ctx, job)
	if err != nil {
		return u, err
	}
	stored, err := s.SnapshotJob(ctx, job, entry)
	if err != nil {
		return u, err
	}
	for _, q := range stored.Requests {
		if len(q.Fires) > 0 {
			u.Requested = append(u.Requested, flow.Span{Since: q.Since, At: q.Fires[len(q.Fires)-1]})
		}
	}
	for i := range stored.Shards {
		if r := &stored.Shards[i]; r.Requested != nil {
			u.Requested = append(u.Requested, flow.Span{Since: r.Requested.Since, At: r.Next})
		}
	}
	for _, w := range stored.Windows {
		u.Unlisted = u.Unlisted || w.Missing != ""
		for _, r := range w.Open {
			u.AddOpen(flow.Span{Since: r.Since, At: r.Until})
		}
	}
	return u, nil
}
