// Package failover measures Rota through a crash and through a rolling deploy.
package failover

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/replica"
	"github.com/rota/rota/bench/internal/store"
)

// Scenario names a table.
type Scenario string

// The scenarios.
const (
	Kill    Scenario = "kill"
	Replace Scenario = "replace"
)

// Options say what to measure.
type Options struct {
	Scenarios []Scenario
	Load      replica.Load
	LeaseTTL  time.Duration
	// Work is how long a handler takes. It is well under a second.
	Work   time.Duration
	Trials int
}

// Run prints the tables.
func Run(ctx context.Context, out io.Writer, o Options) error {
	tables := map[Scenario]func(context.Context, io.Writer, Options) error{Kill: kill, Replace: replace}
	for _, scenario := range o.Scenarios {
		if err := tables[scenario](ctx, out, o); err != nil {
			return fmt.Errorf("%s: %w", scenario, err)
		}
	}
	return nil
}

func (o Options) method() string {
	return fmt.Sprintf("Three replicas at %s, every shard firing each second, handlers that take %v, CatchUpAll, a lease of %v.",
		o.Load, o.Work, o.LeaseTTL)
}

// midRun waits until the next fire's handlers are half done.
func (o Options) midRun(ctx context.Context) error {
	return measure.SleepUntil(ctx, measure.SecondAfter(0).Add(o.Work/2))
}

// trial lets disturb loose on a settled fleet, and returns what the handlers wrote
// of the fires from just before until just after. disturb leaves the fleet settled.
func (o Options) trial(ctx context.Context, disturb func(*replica.Fleet) error) (history, error) {
	journals, err := os.MkdirTemp("", "rota-journals-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(journals) }()
	etcd, err := store.StartEtcd()
	if err != nil {
		return nil, err
	}
	defer etcd.Close()
	fleet, err := replica.StartFleet(ctx, replica.Config{
		System: replica.Rota, Address: etcd.Address(), Load: o.Load, LeaseTTL: o.LeaseTTL, Journal: journals, Work: o.Work,
	})
	if err != nil {
		return nil, err
	}
	defer fleet.Close()
	if err := fleet.Settle(ctx, o.Load.Total()); err != nil {
		return nil, err
	}

	window := replica.Window{First: measure.SecondAfter(time.Second), Shards: o.Load.Total()}
	if err := measure.SleepUntil(ctx, window.First); err != nil {
		return nil, err
	}
	if err := disturb(fleet); err != nil {
		return nil, err
	}
	window.Fires = int(measure.SecondAfter(time.Second).Sub(window.First) / time.Second)
	// At worst a shard has every fire of the window to catch up on, one after another.
	if err := measure.SleepUntil(ctx, window.End().Add(time.Second+time.Duration(window.Fires)*o.Work)); err != nil {
		return nil, err
	}
	entries, err := replica.ReadJournals(journals)
	return newHistory(window, entries), err
}
