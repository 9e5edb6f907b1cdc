// Package tasks measures durable delayed tasks, on Rota and on its peers.
package tasks

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/bench/internal/replica"
)

// Scenario names a table.
type Scenario string

// The scenarios. The last three hold a backlog, and are slow.
const (
	Submit   Scenario = "submit"
	Burst    Scenario = "burst"
	Steady   Scenario = "steady"
	Pending  Scenario = "pending"
	Takeover Scenario = "takeover"
	Overdue  Scenario = "overdue"
)

// Options say what to measure. Every system gets the same.
type Options struct {
	Scenarios []Scenario
	Systems   []replica.System
	// Workers is for each replica, and Payload is in bytes.
	Workers, Payload int
	// Window is how long submitting, a steady stream or idling is measured.
	Window time.Duration
	// Lead is the time from the start of submitting until the first task is due.
	Lead time.Duration
	// Burst, Rate and Backlog count tasks: due at once, due a second, and held.
	Burst, Rate, Backlog int
	// LeaseTTL is Rota's.
	LeaseTTL time.Duration
}

// Run prints the tables.
func Run(ctx context.Context, out io.Writer, o Options) error {
	_, _ = fmt.Fprintf(out, "\nThree replicas of %d workers each, empty handlers, payloads of %d bytes.\n\n", o.Workers, o.Payload)
	var installed []replica.System
	for _, name := range o.Systems {
		if version, err := systems[name].version(); err != nil {
			_, _ = fmt.Fprintf(out, "- %s is left out: %v.\n", name, err)
		} else {
			_, _ = fmt.Fprintf(out, "- %s runs on %s.\n", name, version)
			installed = append(installed, name)
		}
	}
	o.Systems = installed
	tables := map[Scenario]func(context.Context, io.Writer, Options) error{
		Submit: submit, Burst: burst, Steady: steady, Pending: pending, Takeover: takeover, Overdue: overdue,
	}
	for _, scenario := range o.Scenarios {
		if err := tables[scenario](ctx, out, o); err != nil {
			return fmt.Errorf("%s: %w", scenario, err)
		}
	}
	return nil
}

// compare fills a table with a row for each system, each on a rig of its own
// whose replicas note the tasks numbered below noted.
func (o Options) compare(ctx context.Context, table measure.Table, noted int, row func(*rig) ([]any, error)) error {
	for _, name := range o.Systems {
		cells, err := withRig(ctx, o, name, noted, row)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		table.Row(append([]any{name}, cells...)...)
	}
	return nil
}

// rotaOnly narrows the options for a scenario that the peers have no match for.
func (o Options) rotaOnly() (_ Options, selected bool) {
	selected = slices.Contains(o.Systems, replica.Rota)
	o.Systems = []replica.System{replica.Rota}
	return o, selected
}
