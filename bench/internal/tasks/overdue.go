package tasks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/queue"
	"github.com/rota/rota/bench/internal/replica"
)

const (
	// maxCancels are tried one after another, from the start of the drain.
	maxCancels = 200
	// maxWatched bounds the fires that are measured during a drain.
	maxWatched = 300
)

// bystanders are the scheduled jobs that share the nodes with the drain.
var bystanders = replica.Load{Jobs: 100, Shards: 4}

func overdue(ctx context.Context, out io.Writer, o Options) error {
	o, selected := o.rotaOnly()
	if !selected {
		return nil
	}
	table := measure.NewTable(out, measure.Count(o.Backlog)+" tasks overdue",
		fmt.Sprintf(`They fall due while no worker is up. New nodes, which run %s jobs every second, then take the queue, while a
client cancels random tasks. The rate includes loading the partitions. Peak RSS includes up to %s of this program's notes.`,
			bystanders, measure.MiB(uint64(8*(o.Backlog+maxWatched*bystanders.Total())))),
		"System", "Tasks a second", "Delivered", "Repeated", "Peak RSS", "Cancelled / too late / ran though cancelled",
		"Jobs delivered", "Jobs' lateness p50 / p99 / max, ms", "Leases lost")
	return o.compare(ctx, table, 0, func(r *rig) ([]any, error) {
		// The first fleet has only served to create the queue.
		for len(r.fleet.Replicas) > 0 {
			if err := r.fleet.Drain(ctx, r.fleet.Replicas[0]); err != nil {
				return nil, err
			}
		}
		if err := r.load(ctx, plan{count: o.Backlog, start: time.Now().Add(-time.Hour), gap: time.Microsecond}); err != nil {
			return nil, err
		}
		fleet, err := replica.StartFleet(ctx, replica.Config{
			System: replica.Rota, Address: r.server.Address(), Load: bystanders, LeaseTTL: o.LeaseTTL,
		})
		if err != nil {
			return nil, err
		}
		defer fleet.Close()
		if err := fleet.Settle(ctx, bystanders.Total()); err != nil {
			return nil, err
		}
		return r.drainBacklog(ctx, fleet)
	})
}

func (r *rig) drainBacklog(ctx context.Context, fleet *replica.Fleet) ([]any, error) {
	before, err := fleet.Status(ctx)
	if err != nil {
		return nil, err
	}
	window := replica.Window{First: measure.SecondAfter(time.Second), Fires: maxWatched, Shards: bystanders.Total()}
	if err := fleet.Watch(ctx, window); err != nil {
		return nil, err
	}
	if err := measure.SleepUntil(ctx, window.First); err != nil {
		return nil, err
	}
	if err := fleet.Work(ctx, replica.Work{Workers: r.Workers, Tasks: r.Backlog}); err != nil {
		return nil, err
	}
	cancelled, tooLate, err := r.cancelSome(ctx)
	if err != nil {
		return nil, err
	}
	if err := awaitStarted(ctx, fleet, r.Backlog-len(cancelled), stall); err != nil {
		return nil, err
	}
	window.Fires = min(maxWatched, int(time.Since(window.First)/time.Second)+1)
	if err := measure.SleepUntil(ctx, window.End().Add(time.Second)); err != nil {
		return nil, err
	}
	// Usage is read before the notes, as copying those takes memory too.
	usage, usageErr := fleet.Usage()
	after, statusErr := fleet.Status(ctx)
	tasks, tasksErr := fleet.Tasks(ctx)
	runs, runsErr := fleet.Runs(ctx)
	if err := errors.Join(usageErr, statusErr, tasksErr, runsErr); err != nil {
		return nil, err
	}

	ran, leasesLost := 0, 0
	for _, n := range cancelled {
		if tasks.At[n] != 0 {
			ran++
		}
	}
	for i := range after {
		if after[i].Lease != before[i].Lease {
			leasesLost++
		}
	}
	waits := tasks.Lateness(func(int) time.Time { return window.First })
	runs.At = runs.At[:window.Runs()]
	late := runs.Lateness(window.Due)
	return []any{
		measure.Rate(len(waits), waits.Max()), measure.Share(len(waits)-ran, r.Backlog-len(cancelled)), tasks.Repeats,
		measure.MiB(usage.PeakRSS), fmt.Sprintf("%d / %d / %d", len(cancelled), tooLate, ran),
		measure.Share(len(late), window.Runs()), late, leasesLost,
	}, nil
}

// cancelSome returns the tasks that it cancelled, and counts those already claimed or done.
func (r *rig) cancelSome(ctx context.Context) (cancelled []int, tooLate int, err error) {
	for _, n := range rand.Perm(r.Backlog)[:min(maxCancels, r.Backlog/2)] {
		switch err := r.submitter.(*queue.Rota).Cancel(ctx, n); {
		case err == nil:
			cancelled = append(cancelled, n)
		case errors.Is(err, rota.ErrTooLate), errors.Is(err, rota.ErrNotFound):
			tooLate++
		default:
			return nil, 0, err
		}
	}
	return cancelled, tooLate, nil
}
