package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// ErrKeyReused is rota.ErrKeyReused.
var ErrKeyReused = errors.New("it was used for a trigger with other shards or another parameter")

// Trigger is rota.Trigger.
type Trigger struct {
	Shards         []int
	Param          *string
	IdempotencyKey string
}

func (t Trigger) validate(name string) error {
	if err := names.Check(t.IdempotencyKey); err != nil && t.IdempotencyKey != "" {
		return errkind.Invalidf("IdempotencyKey: %w", err)
	}
	if t.Param != nil {
		if err := (job.Spec{Name: name, Schedule: "@manual", Param: *t.Param}).Validate(); err != nil {
			return errkind.Invalid(errors.Unwrap(err)) // WithJob names the job.
		}
	}
	return names.RefuseEmpty(t.Shards)
}

// digest is the same for triggers that ask for the same runs. It is stored, so it must not change.
func (t Trigger) digest() string {
	arguments := fmt.Append(nil, names.SortedSet(t.Shards))
	if t.Param != nil {
		arguments = append(append(arguments, '='), *t.Param...)
	}
	sum := sha256.Sum256(arguments)
	return fmt.Sprintf("%x", sum[:16])
}

// Trigger asks for one run of each shard now.
func (w Writer) Trigger(ctx context.Context, name string, t Trigger) (request status.Request, err error) {
	err = w.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		if err := t.validate(name); err != nil {
			return err
		}
		key, inUse, err := w.readKey(ctx, name, t)
		switch {
		case err != nil:
			return err
		case inUse:
			request = status.Request{Job: name, ID: key.Request, Cause: job.Triggered, First: key.At, Last: key.At, Runs: key.Runs}
			if !key.All {
				request.Shards = names.SortedSet(t.Shards)
			}
			return nil
		}
		request, err = w.storeTrigger(ctx, name, entry, t, key.Revision)
		return err
	})
	if err != nil {
		return status.Request{}, err
	}
	return request, nil
}

// readKey reads the trigger's idempotency key, if it has one.
func (w Writer) readKey(ctx context.Context, name string, t Trigger) (key store.TriggerKey, inUse bool, err error) {
	if t.IdempotencyKey == "" {
		return key, false, nil
	}
	key, err = w.Store.TriggerKey(ctx, name, t.IdempotencyKey)
	if err != nil || key.Revision == 0 {
		return key, false, err
	}
	now, err := w.Clock.Ask(ctx)
	switch {
	case err != nil, now.FromNodes && key.Expired(now.Time): // This program's clock alone must not free a key.
		return key, false, err
	case key.Arguments != t.digest():
		return key, true, errkind.Invalidf("idempotency key %q: %w", t.IdempotencyKey, ErrKeyReused)
	}
	return key, true, nil
}

func (w Writer) storeTrigger(ctx context.Context, name string, entry store.Entry, t Trigger, keyRevision int64) (request status.Request, _ error) {
	d, err := w.newDraft(ctx, name, entry)
	if err != nil {
		return request, err
	}
	only, err := names.PickShards(t.Shards, d.Parsed.Spec.Shards)
	if err == nil && d.Parsed.Spec.Broadcast {
		d.Job, err = w.LoadJob(ctx, name, entry) // It has one run for each node's record.
	}
	if err != nil {
		return request, err
	}
	at := jobstate.TriggerTime(d.now.Time)
	q := &scheduler.Request{Cause: job.Triggered, Fires: []time.Time{at}, Since: at, Only: only, Param: t.Param}
	request = d.identify(q)
	if request.Runs == 0 {
		return request, errkind.Invalidf("no live node runs it")
	}
	var putKey store.Edit
	if t.IdempotencyKey != "" {
		// Of two callers with one key, this refuses the second, who then reads the key.
		putKey = store.PutTriggerKey(name, t.IdempotencyKey, store.TriggerKey{
			Arguments: t.digest(), Request: request.ID, At: request.First, Runs: request.Runs, All: only == nil, Revision: keyRevision,
		})
	}
	return request, w.storeRequest(ctx, &d, q, putKey)
}
