//go:build unix

package integration

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/job"
)

const (
	// replayEvery leaves the jobs time to keep up with reruns and backfills.
	replayEvery = 800 * time.Millisecond
	// replayTimeout allows for the many reads that they take.
	replayTimeout = 3 * callTimeout
)

// planReplay makes the random choices of one rerun or backfill, and returns its calls.
func (s *submitter) planReplay() func() {
	f := s.fleet
	name := anyJob(s.random, slices.DeleteFunc(slices.Clone(f.jobs), func(w testJob) bool {
		return w.inFollowUps() || w.Steps > 0 || w.Takes > time.Second
	})).Name
	switch s.random.IntN(4) {
	case 0:
		name = pick(s.random, f.canFail())
		return func() { f.rerunFailed(s.client, name) }
	case 1:
		choice := s.random.IntN(100)
		return func() { s.rerunOne(name, choice) }
	default:
		// No two backfills overlap, so the checker can tell whose run it sees.
		first := slices.MaxFunc([]time.Time{time.Now().Add(-5 * time.Second), s.backfilled.Add(time.Millisecond)}, time.Time.Compare)
		s.backfilled = first.Add(replayEvery)
		replay := ledger.Replay{Job: name, Cause: job.Backfill, First: first, Last: s.backfilled}
		cancels, after := s.random.IntN(2) == 0, time.Duration(s.random.IntN(20))*time.Millisecond
		return func() { s.backfill(replay, cancels, after) }
	}
}

// canFail returns the jobs and queues whose runs can fail on every attempt, or be lost.
func (f *fleet) canFail() (names []string) {
	for _, w := range f.jobs {
		if w.Flaky || w.Spec.AtMostOnce {
			names = append(names, w.Spec.Name)
		}
	}
	if f.recurring != nil {
		names = append(names, f.recurring.Name)
	}
	return names
}

// replay makes a call that asks for past runs, and notes it for the checker.
func (f *fleet) replay(r ledger.Replay, call func(context.Context, *ledger.Replay) error) {
	ctx, cancel := context.WithTimeout(f.Ctx, replayTimeout)
	defer cancel()
	r.From = time.Now()
	r.Acknowledged = call(ctx, &r) == nil
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replays = append(f.replays, r)
}

func (f *fleet) rerunFailed(client *rota.Client, name string) {
	f.replay(ledger.Replay{Job: name, Cause: job.Rerun}, func(ctx context.Context, _ *ledger.Replay) error {
		_, err := client.Rerun(ctx, name, rota.Rerun{Failed: true})
		return err
	})
}

// rerunOne runs a time that history holds again, on all shards.
func (s *submitter) rerunOne(name string, choice int) {
	ctx, cancel := context.WithTimeout(s.fleet.Ctx, replayTimeout)
	defer cancel()
	runs, err := s.client.Runs(ctx, rota.RunFilter{Job: name, Outcomes: []job.Outcome{job.Succeeded, job.Failed}, To: time.Now().Add(-time.Second)})
	if err != nil || len(runs) == 0 {
		return
	}
	at := runs[choice%len(runs)].ScheduledAt
	s.fleet.replay(ledger.Replay{Job: name, Cause: job.Rerun, First: at, Last: at}, func(ctx context.Context, _ *ledger.Replay) error {
		_, err := s.client.Rerun(ctx, name, rota.Rerun{At: at, All: true})
		return err
	})
}

func (s *submitter) backfill(replay ledger.Replay, cancels bool, after time.Duration) {
	s.fleet.replay(replay, func(ctx context.Context, r *ledger.Replay) error {
		request, err := s.client.Backfill(ctx, r.Job, rota.Backfill{From: r.First, To: r.Last})
		if err != nil {
			return err
		}
		r.First, r.Last = request.First, request.Last
		if cancels {
			time.Sleep(after)
			r.Cancel = answerOf(s.client.CancelRequest(ctx, r.Job, request.ID))
			r.Cancelled = time.Now()
		}
		return nil
	})
}

// listOpen notes the open windows for the checker.
func (f *fleet) listOpen(rest ledger.Rest) {
	listing := ledger.Listing{StoredBy: rest.From}
	names := f.canFail()
	for _, w := range f.jobs {
		names = append(names, w.Spec.Name)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		open, err := f.OpenWindows(f.Ctx, name, rota.WindowFilter{})
		if !errors.Is(err, rota.ErrNotFound) {
			require.NoError(f.T, err)
		}
		for _, r := range open {
			listing.Open = append(listing.Open, ledger.OpenRange{
				Job: r.Job, Task: r.TaskID, Shard: r.Shard, Shards: r.Shards, Since: r.Since, First: r.First, Last: r.Last,
			})
		}
	}
	f.listings = append(f.listings, listing)
}

// rerunAll does as an operator would, until no window from before the call is open.
func (f *fleet) rerunAll() {
	before := rota.WindowFilter{To: time.Now()}
	for _, name := range f.canFail() {
		f.await("the reruns of "+name, func() bool {
			open, err := f.OpenWindows(f.Ctx, name, before)
			if len(open) > 0 {
				f.rerunFailed(f.Client, name)
			}
			return err == nil && len(open) == 0
		})
	}
}
