// Package jobs measures scheduled jobs that fire every second.
package jobs

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/replica"
)

// Raw stands among the systems for plain batched puts.
const Raw replica.System = "raw"

// Options say what to measure.
type Options struct {
	Systems []replica.System
	Loads   []replica.Load
	// Window is in whole seconds.
	Window time.Duration
	// Members is the size of etcd, and Delay is added each way on the replicas' links to it.
	Members int
	Delay   time.Duration
	// Plot, if set, is a file for a chart of lateness against load.
	Plot string
	// Profiles, if set, is a folder for one replica's profiles from each row.
	Profiles string
}

const method = `Three replicas, every shard running each second, empty handlers, %v measured. A run is delivered if it
starts by %v after the window. CPU is a share of one core, for all three nodes together; memory and goroutines are those
of the largest node. Times to the first run and to all shards owned count from process start. In brackets is the part spent
ready, waiting for the next whole second. "cron" is robfig/cron on each replica, racing by etcd compare-and-swap.`

// maxCron is the most shards that cron is tried with. It has collapsed well before.
const maxCron = 20_000

// Run prints the tables.
func Run(ctx context.Context, out io.Writer, o Options) error {
	schedulers := slices.DeleteFunc(slices.Clone(o.Systems), func(s replica.System) bool { return s == Raw })
	if len(schedulers) > 0 {
		if err := compare(ctx, out, o, schedulers); err != nil {
			return err
		}
	}
	if slices.Contains(o.Systems, Raw) {
		return limit(ctx, out, min(o.Window, maxRawWindow))
	}
	return nil
}

func compare(ctx context.Context, out io.Writer, o Options, systems []replica.System) error {
	title, curves := "Scheduled jobs", curves{}
	if o.Members > 1 || o.Delay > 0 {
		title += fmt.Sprintf(", with %d etcd members %v away", o.Members, o.Delay)
	}
	table := measure.NewTable(out, title, fmt.Sprintf(method, o.Window, grace),
		"Load", "System", "Delivered", "Repeated", "Lateness p50 / p99 / max, ms", "Puts / proposals per run", "Allocations per run",
		"CPU nodes / etcd", "Peak RSS", "Goroutines between runs / peak", "First run (waiting)", "All owned")
	for _, load := range o.Loads {
		for _, system := range systems {
			if system == replica.Cron && load.Total() > maxCron {
				continue
			}
			r, err := trial(ctx, o, system, load)
			if ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil && system == replica.Cron {
				// Its collapse is a result, and no reason to lose the other rows.
				table.Row(load, system, fmt.Sprintf("gave up: %q", err))
				continue
			} else if err != nil {
				return fmt.Errorf("%s at %s: %w", system, load, err)
			}
			table.Row(append([]any{load, system}, r.cells()...)...)
			curves.add(system, load, r)
		}
	}
	if o.Plot == "" {
		return nil
	}
	return curves.save(o.Plot, systems)
}

func (r result) cells() []any {
	delivered, span := len(r.lateness), r.after.at.Sub(r.before.at)
	firstFire, allOwned := measure.None, measure.None
	if first := r.first; !first.Started.IsZero() {
		firstFire = fmt.Sprintf("%s (%s)", measure.Seconds(first.Started.Sub(r.startup.began)),
			measure.Seconds(max(0, first.Due.Sub(r.startup.ready))))
	}
	if !r.startup.allOwned.IsZero() {
		allOwned = measure.Seconds(r.startup.allOwned.Sub(r.startup.began))
	}
	return []any{
		measure.Share(delivered, r.due), r.repeats, r.lateness,
		measure.Per(r.after.counters.Puts-r.before.counters.Puts, delivered) + " / " +
			measure.Per(r.after.counters.Proposals-r.before.counters.Proposals, delivered),
		measure.Per(float64(r.after.allocations-r.before.allocations), delivered),
		measure.Cores(r.after.nodes.CPU-r.before.nodes.CPU, span) + " / " + measure.Cores(r.after.etcd.CPU-r.before.etcd.CPU, span),
		measure.MiB(r.after.nodes.PeakRSS),
		measure.Count(r.goroutines) + " / " + measure.Count(r.peakGoroutines),
		firstFire, allOwned,
	}
}
