package jobs

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/replica"
	"github.com/rota/rota/bench/internal/store"
)

const (
	warmUp = 2 * time.Second
	grace  = 2 * time.Second
	// lull is how long before a fire the readings are taken, when the work of the
	// fire before is most likely over.
	lull = 150 * time.Millisecond
)

// result is one row.
type result struct {
	startup                    startup
	first                      replica.Fire
	before, after              reading
	due, repeats               int
	lateness                   measure.Samples
	goroutines, peakGoroutines int
}

func trial(ctx context.Context, o Options, system replica.System, load replica.Load) (r result, err error) {
	etcd, err := store.StartCluster(o.Members, o.Delay)
	if err != nil {
		return r, err
	}
	defer etcd.Close()
	began := time.Now()
	fleet, err := replica.StartFleet(ctx, replica.Config{System: system, Address: etcd.Address(), Load: load})
	if err != nil {
		return r, err
	}
	defer fleet.Close()
	r.startup = startup{began: began, ready: time.Now()}
	if system == replica.Rota {
		if r.startup, err = awaitOwners(ctx, fleet, began, load.Total()); err != nil {
			return r, err
		}
	}

	window := replica.Window{First: measure.SecondAfter(warmUp), Fires: int(o.Window / time.Second), Shards: load.Total()}
	if err := fleet.Watch(ctx, window); err != nil {
		return r, err
	}
	if r.before, err = readAt(ctx, window.First.Add(-lull), fleet, etcd); err != nil {
		return r, err
	}
	if o.Profiles != "" {
		busiest := fleet.Replicas[0]
		if leader, err := fleet.Leader(ctx); err == nil {
			busiest = leader
		}
		stop, startErr := busiest.Profile(ctx, filepath.Join(o.Profiles, fmt.Sprintf("%s-%s", system, load)))
		if startErr != nil {
			return r, startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	if r.after, err = readAt(ctx, window.End().Add(-lull), fleet, etcd); err != nil {
		return r, err
	}
	err = r.collect(ctx, fleet, window)
	return r, err
}

// collect reads what the replicas noted.
func (r *result) collect(ctx context.Context, fleet *replica.Fleet, window replica.Window) error {
	statuses, err := fleet.Status(ctx)
	if err != nil {
		return err
	}
	for _, s := range statuses {
		r.goroutines, r.peakGoroutines = max(r.goroutines, s.Goroutines), max(r.peakGoroutines, s.PeakGoroutines)
		if at := s.First.Started; !at.IsZero() && (r.first.Started.IsZero() || at.Before(r.first.Started)) {
			r.first = s.First
		}
	}
	cutoff := window.End().Add(grace)
	if err := measure.SleepUntil(ctx, cutoff); err != nil {
		return err
	}
	starts, err := fleet.Runs(ctx)
	// An overloaded replica answers late, and must not gain by that.
	for run, at := range starts.At {
		if at > cutoff.UnixNano() {
			starts.At[run] = 0
		}
	}
	r.due, r.repeats, r.lateness = window.Runs(), starts.Repeats, starts.Lateness(window.Due)
	return err
}

// startup is a fleet's first moments.
type startup struct {
	// ready is when some shard could first have fired. allOwned is zero but for Rota.
	began, ready, allOwned time.Time
}

// awaitOwners returns once Rota has spread the shards.
func awaitOwners(ctx context.Context, fleet *replica.Fleet, began time.Time, shards int) (startup, error) {
	s := startup{began: began}
	err := measure.Poll(ctx, 5*time.Millisecond, 2*time.Minute, func() (bool, error) {
		statuses, err := fleet.Status(ctx)
		owned := 0
		for _, status := range statuses {
			owned += status.Shards
		}
		if s.allOwned = time.Now(); owned > 0 && s.ready.IsZero() {
			s.ready = s.allOwned
		}
		return owned >= shards, err
	})
	if err != nil {
		return s, fmt.Errorf("wait for all shards to be owned: %w", err)
	}
	return s, fleet.Settle(ctx, shards)
}

// reading is the running totals at one moment.
type reading struct {
	at          time.Time
	nodes, etcd measure.Usage
	counters    store.Counters
	// allocations is the sum over the nodes.
	allocations uint64
}

func readAt(ctx context.Context, at time.Time, fleet *replica.Fleet, etcd *store.Etcd) (reading, error) {
	if err := measure.SleepUntil(ctx, at); err != nil {
		return reading{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	now := time.Now()
	nodes, nodesErr := fleet.Usage()
	server, serverErr := measure.UsageOf(etcd.PIDs()...)
	counters, countersErr := etcd.Counters(ctx)
	statuses, statusErr := fleet.Status(ctx)
	r := reading{at: now, nodes: nodes, etcd: server, counters: counters}
	for _, status := range statuses {
		r.allocations += status.Allocations
	}
	return r, errors.Join(nodesErr, serverErr, countersErr, statusErr)
}
