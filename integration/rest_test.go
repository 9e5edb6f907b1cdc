//go:build unix

package integration

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
)

func (f *fleet) events() []ledger.Event {
	events, err := f.ledger.Events()
	require.NoError(f.T, err)
	return events
}

func (f *fleet) history() ledger.History {
	h := ledger.History{Seed: f.seed, LeaseTTL: f.ttl, DrainTimeout: f.drain, Events: f.events(), Rests: f.rests, Listings: f.listings}
	if f.tokenShift != nil {
		h.Events = slices.Clone(h.Events)
		for i, e := range h.Events {
			if e.Run.Token != 0 {
				h.Events[i].Run.Token += f.tokenShift[e.Process]
			}
		}
	}
	for _, w := range f.jobs {
		h.Jobs = append(h.Jobs, w.Spec)
	}
	if f.queue != nil {
		h.Queues = append(h.Queues, *f.queue)
	}
	if f.recurring != nil {
		h.Recurring = append(h.Recurring, *f.recurring)
	}
	for _, w := range f.broadcasts {
		h.Broadcasts = append(h.Broadcasts, w.Spec)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	h.Actions, h.Calls, h.Triggers = slices.Clone(f.actions), slices.Clone(f.calls), slices.Clone(f.triggers)
	h.Replays = slices.Clone(f.replays)
	return h
}

// pollLedger is clustertest.Poll for a check that goes through the whole ledger. That is costly, so it
// gets a fifth of the time at most, and the replicas the rest.
func pollLedger(done func() bool) bool {
	var cost time.Duration
	return clustertest.Poll(func() bool {
		time.Sleep(min(3*cost, 2*time.Second))
		began := time.Now()
		defer func() { cost = time.Since(began) }()
		return done()
	})
}

// await ends the test if done does not come true, with whatever the checker can add.
func (f *fleet) await(what string, done func() bool) {
	f.Helper()
	if !pollLedger(done) {
		f.Fatalf("gave up waiting for %s\n%v", what, ledger.Check(f.history()).Err())
	}
}

// rest waits until the queue is empty, every request has been served, and every job
// runs on every shard, evenly spread. It then lists the open windows.
func (f *fleet) rest() {
	f.Helper()
	emptied := f.emptyQueue()
	rest, reached := f.restOf(f.jobs)
	if f.rests = append(f.rests, rest); !reached {
		for _, w := range f.jobs {
			f.Logf("%+v", f.Status(w.Spec.Name))
		}
		f.Fatal(ledger.Check(f.history()).Err())
	}
	if !emptied {
		f.Fatalf("the queue did not empty\n%v", ledger.Check(f.history()).Err())
	}
	f.listOpen(rest)
}

func (f *fleet) restOf(jobs []testJob) (rest ledger.Rest, reached bool) {
	rest.From = time.Now()
	h := f.history()
	h.Jobs = nil
	for _, w := range jobs {
		h.Jobs = append(h.Jobs, w.Spec)
	}
	for _, r := range f.live() {
		rest.Processes = append(rest.Processes, r.name)
	}
	looked := rest.From
	reached = pollLedger(func() bool {
		if time.Since(looked) > 2*time.Second {
			f.resumeParked(jobs)
			if f.recurring != nil {
				f.retryFailedOn(f.recurring.Name, "")
			}
			looked = time.Now()
		}
		h.Events = f.events()
		rest.Events = len(h.Events)
		return len(ledger.NotCaughtUp(h, rest)) == 0 && len(ledger.Unfinished(h, rest)) == 0
	})
	return rest, reached
}

// resumeParked does as an operator would: four crashes in a row also park a run that did not cause them.
func (f *fleet) resumeParked(jobs []testJob) {
	for _, w := range jobs {
		for index, shard := range f.Status(w.Spec.Name).Shards {
			if shard.State == rota.ShardParked {
				f.operate(ledger.Action{Kind: ledger.ResumeParked, Target: w.Spec.Name, Shard: index}, func(ctx context.Context, name string) error {
					return f.Resume(ctx, name, index)
				})
			}
		}
	}
}

// operate makes an operator's call on the action's job.
func (f *fleet) operate(action ledger.Action, call func(ctx context.Context, job string) error) {
	defer f.beginAction(action)()
	ctx, cancel := context.WithTimeout(f.Ctx, clustertest.WaitLimit)
	defer cancel()
	if err := call(ctx, action.Target); err != nil {
		f.Errorf("%s: %v", action.Kind, err)
	}
}

func (f *fleet) override(kind ledger.ActionKind, job string, o rota.Override) {
	f.operate(ledger.Action{Kind: kind, Target: job}, func(ctx context.Context, job string) error {
		return f.Override(ctx, job, o)
	})
}

// finish lets the fleet come to rest, stops it, and checks its whole history.
func (f *fleet) finish() ledger.Report {
	f.Helper()
	f.rest()
	var wg sync.WaitGroup
	for _, r := range f.live() {
		wg.Go(r.stop)
	}
	wg.Wait()
	report := ledger.Check(f.history())
	f.Log(report)
	if err := report.Err(); err != nil {
		f.Fatal(err)
	}
	return report
}
