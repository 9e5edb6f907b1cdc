package leader

import (
	"context"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/store"
)

// facts implements flow.Facts for one follow-up. The leader watches neither tasks nor
// open windows, so it reads them now and then for as long as a step asks about them.
type facts struct {
	*flows
	name string
	// ctx and steps are those of the present step.
	ctx   context.Context
	steps int

	subTasks map[int64]*subTaskWait
	runs     map[string]*unfinished
	// readTook is how long the latest read of a round's sub-tasks took.
	readTook time.Duration
	// waiting counts the rounds that this step has asked about so far, by their progress.
	waiting map[flow.Progress]int
}

// lookAgain is the longest time between two reads, unless many rounds or follow-ups need them.
const lookAgain = 2 * time.Second

// subTaskWait is a round's wait for its sub-tasks.
type subTaskWait struct {
	began, read time.Time
	asked       int
	progress    flow.Progress
	queue       string
}

// nextRead spaces reads so that they take about a tenth of the time, and add about as much
// to the wait. A round behind older ones that wait too is read less often, or a backlog
// would keep the leader from releasing anything.
func (w *subTaskWait) nextRead(readTook time.Duration, older int) time.Time {
	forAge := min(w.read.Sub(w.began)/10, lookAgain)
	forCost := min(10*readTook, lookAgain) * time.Duration(older+1)
	return w.read.Add(max(5*time.Millisecond, forAge, forCost))
}

// unfinished is what a job had left to do when it was last read.
type unfinished struct {
	flow.Unfinished
	// read and asked are steps. Another read is allowed from next on.
	read, asked int
	next        time.Time
}

func (f *facts) decide(ctx context.Context, state flow.State, in flow.Input) flow.Decision {
	f.ctx, f.waiting, in.Facts = ctx, map[flow.Progress]int{}, f
	f.steps++
	decision := state.Step(in)
	for id, wait := range f.subTasks {
		if wait.asked != f.steps {
			delete(f.subTasks, id)
		}
	}
	for job, runs := range f.runs {
		if runs.asked != f.steps {
			delete(f.runs, job)
		}
	}
	return decision
}

// SubTasks implements flow.Facts.
func (f *facts) SubTasks(round flow.Round) (flow.Progress, string) {
	now, id := time.Now(), round.At.UnixMicro()
	wait := f.subTasks[id]
	if wait == nil {
		wait = &subTaskWait{began: now}
	}
	if wait.read.IsZero() || !now.Before(wait.nextRead(f.readTook, f.waiting[wait.progress])) {
		left, err := SubTasksLeft(f.ctx, f.Store, round)
		wait.read, f.readTook = time.Now(), time.Since(now)
		if err == nil && left.Progress >= flow.Over {
			return left.Progress, left.Queue
		} else if err == nil {
			wait.progress, wait.queue = left.Progress, left.Queue
		}
	}
	if f.subTasks == nil {
		f.subTasks = map[int64]*subTaskWait{}
	}
	f.subTasks[id], wait.asked = wait, f.steps
	f.wakeAt(f.name, wait.nextRead(f.readTook, f.waiting[wait.progress]))
	f.waiting[wait.progress]++
	return wait.progress, wait.queue
}

// SubTasks says how far the sub-tasks of one fire on one queue have come.
type SubTasks struct {
	Queue, Prefix string
	Progress      flow.Progress
	// Failed is one that has failed, if any has.
	Failed store.StoredTask
}

// SubTasksLeft returns the sub-tasks that hold a round up, with failed ones first.
// If none do, its Progress is flow.Over.
func SubTasksLeft(ctx context.Context, s *store.Store, round flow.Round) (SubTasks, error) {
	left := SubTasks{Progress: flow.Over}
	for _, run := range round.FanOuts() {
		entry, err := s.Job(ctx, run.Queue)
		if err != nil {
			return left, err
		}
		found := SubTasks{Queue: run.Queue, Prefix: store.FirePrefix(run.Job, run.Fire), Progress: flow.Deleted}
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
		if left.Progress == flow.Over {
			left = found
		}
	}
	return left, nil
}

// Runs implements flow.Facts. Only a read made in this step can tell that nothing is open.
func (f *facts) Runs(job string, span flow.Span) flow.Progress {
	runs, now := f.runs[job], time.Now()
	if runs == nil {
		if f.runs == nil {
			f.runs = map[string]*unfinished{}
		}
		runs = &unfinished{}
		f.runs[job] = runs
	}
	if runs.asked != f.steps && !now.Before(runs.next) {
		if read, err := readUnfinished(f.ctx, f.Store, job); err == nil {
			runs.Unfinished, runs.read = read, f.steps
		}
		// All follow-ups together spend about a tenth of the time on this. One slow read
		// must not hold a follow-up up for long.
		runs.next = time.Now().Add(max(50*time.Millisecond, min(10*time.Since(now), lookAgain/10)*time.Duration(len(f.wakes)+1)))
	}
	runs.asked = f.steps
	progress, fresh := runs.In(span), runs.read == f.steps
	switch {
	case !fresh && progress != flow.Failed:
		progress = flow.Unknown
	case progress == flow.Over:
		// A run closes its window and leaves its receipt in one write, which may be on its way here.
		if revision, err := f.Store.LastReceipt(f.ctx, job, span); err == nil && revision <= f.ledger(job).Revision(span) {
			return flow.Over
		}
		progress = flow.Unknown
	}
	if soonest := now.Add(lookAgain); fresh && progress != flow.Unknown && runs.next.Before(soonest) {
		f.wakeAt(f.name, soonest)
	} else {
		f.wakeAt(f.name, runs.next)
	}
	return progress
}

// readUnfinished reads in the order in which a requested run moves: it is asked for,
// in progress, and then open if it has failed.
func readUnfinished(ctx context.Context, store *store.Store, job string) (u flow.Unfinished, _ error) {
	entry, err := store.Job(ctx, job)
	if err != nil {
		return u, err
	}
	stored, err := store.SurveyJob(ctx, job, entry)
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
