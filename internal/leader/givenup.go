package leader

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// openGivenUp stores the windows that a follow-up has given up as open windows of its
// shards. It returns the state without them, and a history entry to store with that.
//
// The shards' records may take many transactions. The stored state lists the windows
// until the last has landed, so the next step or leader opens them again, which is harmless.
func (f *followUps) openGivenUp(ctx context.Context, j *reconcile.Job, state flow.State) (store.Edit, flow.State) {
	if err := f.openWindows(ctx, j, state.GivenUp); err != nil {
		if !errors.Is(err, store.ErrTooLarge) {
			f.wakeAt(j.Name, time.Now().Add(100*time.Millisecond))
		}
		return store.Edit{}, state
	}
	last := state.GivenUp[len(state.GivenUp)-1]
	entry := scheduler.HistoryEntry{
		Attempt: scheduler.Attempt{Outcome: job.Lost, Error: last.Why}, Cause: job.FollowUp, Written: f.Now(),
		Since: last.Since, ScheduledAt: last.At, Fires: 1, Seq: state.HistoryEntries + 1, Shards: j.Spec.Shards, Generation: j.Generation,
	}
	state.GivenUp, state.HistoryEntries = nil, entry.Seq
	return store.PutHistoryEntry(j.Name, entry), state
}

func (f *followUps) openWindows(ctx context.Context, j *reconcile.Job, givenUp []flow.GivenUpWindow) error {
	var stored []store.StoredWindows
	if err := f.Store.Windows(ctx, j.Name, func(w store.StoredWindows) { stored = append(stored, w) }); err != nil {
		return err
	}
	failures := make([]window.Failure, len(givenUp))
	for i, w := range givenUp {
		failures[i] = window.Failure{Window: window.Window(w.Span), Outcome: job.Lost, Error: w.Why}
	}
	opener := store.NewWindowOpener(j.Name, j.Layout(), stored)
	var edits []store.Edit
	for shard := range j.Spec.Shards {
		for _, edit := range opener.Open(shard, failures...) {
			edits = append(edits, edit.And(store.IfJob(j.Name, entryOf(j))))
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

// abandonFollowUps gives up the windows that wait for a job that is about to be removed.
// Once its receipts are gone, nothing would tell which windows those are.
func abandonFollowUps(ctx context.Context, s *store.Store, upstream *reconcile.Job) error {
	if !upstream.Followed {
		return nil
	}
	var followers []string
	err := s.Jobs(ctx, func(name string, e store.Entry) {
		if slices.Contains(decodeJob(name, e).Spec.After, upstream.Name) {
			followers = append(followers, name)
		}
	})
	for _, name := range followers {
		for done := false; !done && err == nil; {
			done, err = abandon(ctx, s, name, upstream.Name)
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
