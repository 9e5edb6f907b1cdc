package rota

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// ErrKeyReused means that an idempotency key belongs to a trigger with other arguments.
var ErrKeyReused = errors.New("it was used for a trigger with other shards or another parameter")

// Trigger says what to run now. The zero value is every shard, with the job's Param.
type Trigger struct {
	Shards []int   `json:"shards,omitempty"`
	Param  *string `json:"param,omitempty"`
	// IdempotencyKey, if set, makes the call safe to repeat: a later one with the same key
	// starts nothing, and returns the first one's Request. A job remembers a key for
	// 7 days, while it is among its newest 10,000.
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
}

func (t Trigger) validate(name string) error {
	if t.IdempotencyKey != "" {
		if err := names.Check(t.IdempotencyKey); err != nil {
			return fmt.Errorf("IdempotencyKey: %w", err)
		}
	}
	if t.Param != nil {
		if err := (job.Spec{Name: name, Schedule: "@manual", Param: *t.Param}).Validate(); err != nil {
			return errors.Unwrap(err)
		}
	}
	return refuseEmpty(t.Shards)
}

// digest is the same for triggers that ask for the same runs.
func (t Trigger) digest() string {
	arguments := fmt.Append(nil, sortedSet(t.Shards))
	if t.Param != nil {
		arguments = append(append(arguments, '='), *t.Param...)
	}
	sum := sha256.Sum256(arguments)
	return fmt.Sprintf("%x", sum[:16])
}

func sortedSet(shards []int) []int { return slices.Compact(slices.Sorted(slices.Values(shards))) }

// Trigger asks for one run of each shard, and returns once that is durable. The
// runs have an empty window, and leave the schedule alone. A trigger of all shards
// flows on to the job's follow-ups.
func (c *Client) Trigger(ctx context.Context, name string, trigger Trigger) (request Request, err error) {
	err = c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		if err := trigger.validate(name); err != nil {
			return err
		}
		key, used, err := c.readKey(ctx, name, trigger)
		if err != nil || used {
			request = trigger.requestOf(name, key)
			return err
		}
		request, err = c.storeRequest(ctx, name, entry, func(_ context.Context, v *jobView) (*scheduler.Request, error) {
			at := jobstate.TriggerTime(v.now)
			only, err := pick(trigger.Shards, v.rules.Spec.Shards)
			return &scheduler.Request{Cause: job.Triggered, Fires: []time.Time{at}, Since: at, Only: only, Param: trigger.Param}, err
		}, func(r Request) store.Edit {
			if trigger.IdempotencyKey == "" {
				return store.Edit{}
			}
			// Of two callers with one key, this refuses the second, who then reads it.
			return store.PutTriggerKey(name, trigger.IdempotencyKey, store.TriggerKey{
				Arguments: trigger.digest(), Request: r.ID, At: r.First, Runs: r.Runs, All: r.Shards == nil, Revision: key.Revision,
			})
		})
		return err
	})
	if err != nil {
		return Request{}, err
	}
	return request, nil
}

// readKey reads the trigger's idempotency key, if it has one, and reports whether that is in use.
func (c *Client) readKey(ctx context.Context, name string, trigger Trigger) (key store.TriggerKey, used bool, err error) {
	if trigger.IdempotencyKey == "" {
		return key, false, nil
	}
	key, err = c.store.TriggerKey(ctx, name, trigger.IdempotencyKey)
	if err != nil || key.Revision == 0 {
		return key, false, err
	}
	now, err := c.clock.Ask(ctx)
	switch {
	case err != nil, now.FromNodes && key.Expired(now.Time): // A wrong clock must not free a key.
		return key, false, err
	case key.Arguments != trigger.digest():
		return key, true, fmt.Errorf("idempotency key %q: %w", trigger.IdempotencyKey, ErrKeyReused)
	}
	return key, true, nil
}

// requestOf returns what the first call with the key returned.
func (t Trigger) requestOf(name string, key store.TriggerKey) Request {
	request := Request{Job: name, ID: key.Request, Cause: job.Triggered, First: key.At, Last: key.At, Runs: key.Runs}
	if !key.All {
		request.Shards = sortedSet(t.Shards)
	}
	return request
}
