package tasks

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/queue"
	"github.com/rota/rota/bench/internal/replica"
	"github.com/rota/rota/bench/internal/store"
)

// stall is how long no task may start before the rest count as undelivered.
const stall = 30 * time.Second

// rig is a fresh store, three replicas that work its queue, and a submitter.
type rig struct {
	Options
	server    store.Server
	submitter queue.Submitter
	fleet     *replica.Fleet
	param     string
}

func withRig[Result any](ctx context.Context, o Options, name replica.System, noted int, use func(*rig) (Result, error)) (_ Result, err error) {
	var zero Result
	r := &rig{Options: o, param: payload(o.Payload)}
	if r.server, err = systems[name].start(ctx); err != nil {
		return zero, err
	}
	defer r.server.Close()
	if r.submitter, err = systems[name].dial(ctx, r.server.Address()); err != nil {
		return zero, err
	}
	defer r.submitter.Close()
	if r.fleet, err = replica.StartFleet(ctx, replica.Config{System: name, Address: r.server.Address(), LeaseTTL: o.LeaseTTL}); err != nil {
		return zero, err
	}
	defer r.fleet.Close()
	if err := r.fleet.Work(ctx, replica.Work{Workers: o.Workers, Tasks: noted}); err != nil {
		return zero, err
	}
	if name == replica.Rota {
		if err := r.fleet.Settle(ctx, queue.Partitions); err != nil {
			return zero, err
		}
	}
	return use(r)
}

// payload is random letters, which JSON need not escape and a store can hardly compress.
func payload(size int) string {
	letters := make([]byte, size)
	for i := range letters {
		letters[i] = 'a' + rand.N[byte](26)
	}
	return string(letters)
}

// loadAhead is load for tasks whose lateness counts. It returns so long before the first falls due.
func (r *rig) loadAhead(ctx context.Context, p plan, before time.Duration) error {
	if err := r.load(ctx, p); err != nil {
		return err
	}
	if time.Now().After(p.start.Add(-before)) {
		return errors.New("tasks fell due while they were being submitted; raise --lead")
	}
	return measure.SleepUntil(ctx, p.start.Add(-before))
}

// play submits a plan that is numbered from 0, and returns its starts.
func (r *rig) play(ctx context.Context, p plan) (measure.Starts, error) {
	if err := r.loadAhead(ctx, p, 0); err != nil {
		return measure.Starts{}, err
	}
	if err := measure.SleepUntil(ctx, p.due(p.count)); err != nil {
		return measure.Starts{}, err
	}
	return awaitTasks(ctx, r.fleet, p.count, stall)
}

// awaitTasks is awaitStarted, and returns the starts.
func awaitTasks(ctx context.Context, fleet *replica.Fleet, count int, patience time.Duration) (measure.Starts, error) {
	if err := awaitStarted(ctx, fleet, count, patience); err != nil {
		return measure.Starts{}, err
	}
	return fleet.Tasks(ctx)
}

// awaitStarted returns once so many tasks have started, or none has for too long.
func awaitStarted(ctx context.Context, fleet *replica.Fleet, count int, patience time.Duration) error {
	for seen := 0; seen < count; {
		err := measure.Poll(ctx, 200*time.Millisecond, patience, func() (bool, error) {
			statuses, err := fleet.Status(ctx)
			before := seen
			seen = 0
			for _, s := range statuses {
				seen += s.TasksStarted
			}
			return seen > before, err
		})
		if errors.Is(err, measure.ErrTimeout) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}
