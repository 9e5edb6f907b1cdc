package operations

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/rotatest"
)

// The steps in this file ask for things that must be refused, or have no second effect.

// mustRefuse notes an operation that must fail, and with this error unless that is nil.
func (w *world) mustRefuse(err, want error, format string, args ...any) {
	w.t.Helper()
	if w.did(err, format, args...) || want != nil && !errors.Is(err, want) {
		w.t.Fatalf("not refused as it should be: %s", w.log[len(w.log)-1])
	}
}

// trigger sends one twice with a key, and then repeats an earlier one, which has lived
// through the steps since.
func (w *world) trigger() {
	ctx, name, key := w.t.Context(), w.anyJob(), fmt.Sprint("key-", len(w.log))
	request, err := w.Client.Trigger(ctx, name, rota.Trigger{IdempotencyKey: key})
	if !w.did(err, "trigger %s with %s", name, key) {
		return
	}
	w.model.triggers = append(w.model.triggers, keyedTrigger{key, request})
	for _, sent := range []keyedTrigger{{key, request}, oneOf(w.random, w.model.triggers...)} {
		if w.Now().Sub(sent.First) > 6*24*time.Hour {
			continue // Its key may have expired.
		}
		again, err := w.Client.Trigger(ctx, sent.Job, rota.Trigger{IdempotencyKey: sent.key})
		if !w.did(err, "trigger %s with %s again", sent.Job, sent.key) || !reflect.DeepEqual(again, sent.Request) {
			w.t.Fatalf("%s gave %+v, and then %+v", sent.key, sent.Request, again)
		}
	}
	_, err = w.Client.Trigger(ctx, name, rota.Trigger{IdempotencyKey: key, Param: new("other")})
	w.mustRefuse(err, rota.ErrKeyReused, "trigger %s with %s and another parameter", name, key)
}

// kill names a run that is over, and then twice one that is in progress.
func (w *world) kill() {
	if w.model.pauses[pay] != nil {
		w.did(nil, "pay is paused, so there may be nothing to kill")
		return
	}
	defer w.service.hold()()
	before := len(w.Runs())
	w.advance(2)
	var run rotatest.Run
	w.WaitUntil("a run of pay is in progress", func() bool {
		runs := w.Runs()[before:]
		i := slices.IndexFunc(runs, rotatest.Job(pay))
		if i >= 0 {
			run = runs[i]
		}
		return i >= 0
	})
	ctx, at := w.t.Context(), run.ScheduledAt
	w.mustRefuse(w.Client.KillRunAt(ctx, pay, run.Shard, run.Since), rota.ErrNotFound, "kill the run before %s", run.ID)
	w.model.killed = append(w.model.killed, run.ID)
	if !w.did(w.Client.KillRunAt(ctx, pay, run.Shard, at), "kill %s", run.ID) {
		w.t.Fatal("a run in progress could not be killed")
	}
	w.WaitUntil("the killed run has ended", func() bool {
		return slices.ContainsFunc(w.Runs()[before:], func(r rotatest.Run) bool { return r.ID == run.ID && r.Ended })
	})
	w.did(w.Client.KillRunAt(ctx, pay, run.Shard, at), "kill it again")
}

// dismissInVain tries to dismiss windows that are not open, and those that have a rerun
// waiting. The model then finds any that were closed all the same.
func (w *world) dismissInVain() {
	ctx, name := w.t.Context(), oneOf(w.random, pay, tenants)
	dismiss := func(filter rota.WindowFilter) error {
		_, err := w.Client.Dismiss(ctx, name, rota.Dismissal{WindowFilter: filter})
		return err
	}
	w.mustRefuse(dismiss(rota.WindowFilter{From: w.Now().Add(time.Hour)}), rota.ErrNotFound, "dismiss the future of %s", name)
	w.mustRefuse(dismiss(rota.WindowFilter{Shards: []int{}}), nil, "dismiss an empty list of shards of %s", name)

	if name == pay {
		defer w.service.hold()()
	} else if w.did(w.Client.Pause(ctx, tenants), "pause %s", tenants) {
		defer func() { w.did(w.Client.Resume(ctx, tenants), "resume %s", tenants) }()
	}
	_, err := w.Client.Rerun(ctx, name, rota.Rerun{Failed: true})
	if w.did(err, "rerun what failed of %s", name) {
		w.mustRefuse(dismiss(rota.WindowFilter{}), nil, "dismiss what %s is rerunning", name)
	}
}
