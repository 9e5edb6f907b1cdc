package shard

import (
	"context"
	"errors"
	"fmt"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/job"
)

// Flows reads the results of upstream runs and submits sub-tasks, for handlers.
type Flows interface {
	Results(ctx context.Context, run job.Run, upstreams []string) ([]job.Result, error)
	// FanOut must call begin before it submits a task, and stop if that fails.
	FanOut(ctx context.Context, run job.Run, queue string, tasks []job.Task, begin func() (Parent, error)) error
}

// Parent is a run whose stored record names the queue that it fans out to. Without that,
// a follow-up could miss the sub-tasks after a crash.
type Parent struct {
	Session host.Session
	// Reports means that a follow-up may read the sub-tasks' results.
	Reports bool
	// Turn has room for one value, which a batch of the shard's sub-tasks holds while it is on its way.
	Turn chan struct{}
}

// Results implements job.Flow.
func (a *attempt) Results(ctx context.Context) ([]job.Result, error) {
	switch {
	case len(a.upstreams) == 0:
		return nil, fmt.Errorf("rota: job %q has no After, so it has no results to read", a.Run.Job)
	case a.direct:
		return nil, nil
	}
	return a.schedule.shard.set.config.Flows.Results(ctx, a.Run, a.upstreams)
}

// FanOut implements job.Flow.
func (a *attempt) FanOut(ctx context.Context, queue string, tasks []job.Task) (err error) {
	if s := a.schedule.shard; s.kind == jobstate.Broadcast {
		err = job.Permanent(errors.New("a broadcast cannot fan out; it can call Client.PutTask"))
	} else {
		err = s.set.config.Flows.FanOut(ctx, a.Run, queue, tasks, func() (Parent, error) { return a.beginFanOut(queue) })
	}
	if err != nil {
		return fmt.Errorf("rota: fanning out to %q: %w", queue, err)
	}
	return nil
}

func (a *attempt) beginFanOut(queue string) (parent Parent, err error) {
	w, fits := a.schedule, true
	err = a.save(func(st *step) {
		if w.fanOutTurn == nil {
			w.fanOutTurn = make(chan struct{}, 1)
		}
		parent = Parent{st.permit.Session, w.shard.machine.Reports(st.Job), w.fanOutTurn}
		fits = w.shard.machine.FansOut(queue)
	})
	if !fits {
		err = job.Permanent(fmt.Errorf("a run can fan out to at most %d queues", job.MaxAfter))
	}
	return parent, err
}
