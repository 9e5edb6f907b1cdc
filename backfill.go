package rota

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// MaxBackfill is the most fires that one backfill can hold.
const MaxBackfill = 10_000

// Backfill says which past fires to run.
type Backfill struct {
	// From and To bound the fires, inclusively.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Shards default to all.
	Shards []int `json:"shards,omitempty"`
}

// Backfill asks for a run of each past fire of the present schedule in a range,
// oldest first, whether or not it ran before. Each has that fire's ID and window, and
// Recovered set; a fire that ended a catch-up has that wider window again. Fires that
// a follow-up has not had flow on to it.
func (c *Client) Backfill(ctx context.Context, name string, backfill Backfill) (Request, error) {
	return c.askOfPast(ctx, name, func(ctx context.Context, v *jobView) (*scheduler.Request, error) {
		times, from, to := v.rules.Times(), backfill.From.Add(-1), backfill.To
		switch kind := times.Kind(); {
		case len(v.rules.Spec.After) > 0:
			return nil, fmt.Errorf("it has no fires of its own; backfill %q instead", v.rules.Spec.After[0])
		case kind == schedule.Manual, kind == schedule.Delay:
			return nil, fmt.Errorf("%q has no fixed fires to backfill", v.rules.Spec.Schedule)
		case backfill.From.IsZero() || to.Before(backfill.From):
			return nil, errors.New("the range needs a From, and a To that is no earlier")
		case to.After(v.now):
			to = v.now
		}
		q := &scheduler.Request{Cause: job.Backfill}
		for at := times.Next(from); !at.IsZero() && !at.After(to); at = times.Next(at) {
			if q.Fires = append(q.Fires, at.UTC()); len(q.Fires) > MaxBackfill {
				return nil, fmt.Errorf("the range holds %d fires; the limit is %d", times.Count(from, to), MaxBackfill)
			}
		}
		if len(q.Fires) == 0 {
			return nil, fmt.Errorf("a past fire from %s to %s: %w", v.stamp(backfill.From), v.stamp(backfill.To), ErrNotFound)
		}
		q.Since = v.rules.PeriodStart(q.Fires[0])
		if err := c.fit(ctx, v, q, 0, backfill.Shards); err != nil {
			return nil, err
		}
		runs, err := c.historyOf(ctx, v, RunFilter{From: backfill.From, To: to})
		if err != nil {
			return nil, err
		}
		return c.keepWindows(ctx, v, q, runs)
	})
}
