package leader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// openGivenUp stores the windows that a follow-up has given up as open windows of its
// shards. It returns the state without them, and a history entry to store with that.
//
// The shards' records may take many transactions. Until the last has landed the stored
// state lists the windows, so the next step or leader opens them again, which is harmless.
func (f *flows) openGivenUp(ctx context.Context, name string, view *flowView, state flow.State) (store.Edit, flow.State) {
	if err := f.openWindows(ctx, name, view, state.GivenUp); err != nil {
		if !errors.Is(err, store.ErrTooLarge) {
			f.wakeAt(name, time.Now().Add(100*time.Millisecond))
		}
		return store.Edit{}, state
	}
	last := state.GivenUp[len(state.GivenUp)-1]
	note := scheduler.HistoryEntry{
		Attempt: scheduler.Attempt{Outcome: job.Lost, Error: last.Why}, Cause: job.FollowUp, Written: f.Now(),
		Since: last.Since, ScheduledAt: last.At, Fires: 1, Seq: state.Lost + 1, Shards: view.Spec.Shards, Generation: view.Generation,
	}
	state.GivenUp, state.Lost = nil, note.Seq
	return store.PutNote(name, note), state
}

func (f *flows) openWindows(ctx context.Context, name string, view *flowView, losses []flow.Loss) error {
	var stored []store.StoredWindows
	if err := f.Store.Windows(ctx, name, func(w store.StoredWindows) { stored = append(stored, w) }); err != nil {
		return err
	}
	failures := make([]window.Failure, len(losses))
	for i, loss := range losses {
		failures[i] = window.Failure{Window: window.Window(loss.Span), Outcome: job.Lost, Error: loss.Why}
	}
	layout, err := layoutOf(f.entries[name], view.Generation)
	if err != nil {
		return err
	}
	opener := store.NewWindowOpener(name, layout, stored)
	var edits []store.Edit
	for shard := range layout.Shards {
		for _, edit := range opener.Open(shard, failures...) {
			edits = append(edits, edit.And(store.IfJob(name, f.entries[name])))
		}
	}
	revisions, tooLarge, err := f.term.TryApply(ctx, edits)
	if tooLarge {
		return store.ErrTooLarge
	}
	if err == nil && slices.Contains(revisions, 0) {
		return errors.New("the job or its open windows have changed")
	}
	return err
}

// abandonFollowUps gives up what waits for a job that is about to be deleted, while its
// receipts still tell what that is.
func abandonFollowUps(ctx context.Context, s *store.Store, upstream string) error {
	followers := map[string]store.Entry{}
	err := s.Jobs(ctx, func(name string, e store.Entry) {
		if store.MayFlow(e) && slices.Contains(decodeFlowView(e).Spec.After, upstream) {
			followers[name] = e
		}
	})
	for name := range followers {
		for done := false; !done && err == nil; {
			done, err = abandon(ctx, s, name, upstream)
		}
	}
	return err
}

func abandon(ctx context.Context, s *store.Store, name, upstream string) (done bool, _ error) {
	entry, err := s.Job(ctx, name)
	if err != nil {
		return false, err
	}
	stored, err := s.State(ctx, name)
	if err != nil || !slices.Contains(stored.After, upstream) {
		return true, err
	}
	upstreams, err := s.Upstreams(ctx, stored.After)
	if err != nil {
		return false, err
	}
	state := stored.Abandon(upstream, upstreams)
	if state.Equal(&stored.State) {
		return true, nil
	}
	return s.Apply(ctx, store.PutState(name, entry, stored.Revision, &state))
}
