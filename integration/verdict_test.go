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
)

func (f *fleet) events() []ledger.Event {
	events, err := f.ledger.Events()
	require.NoError(f.t, err)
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
	h.Acts, h.Calls, h.Triggers = slices.Clone(f.acts), slices.Clone(f.calls), slices.Clone(f.triggers)
	h.Replays = slices.Clone(f.replays)
	return h
}

// poll reports whether done came true in time. A look goes through the whole ledger, so
// looking gets a fifth of the time at most, and the replicas the rest.
func poll(done func() bool) bool {
	for deadline := time.Now().Add(patience); ; {
		began := time.Now()
		if done() {
			return true
		} else if began.After(deadline) {
			return false
		}
		time.Sleep(min(max(100*time.Millisecond, 4*time.Since(began)), 2*time.Second))
	}
}

// await ends the test if done does not come true, with whatever the checker can add.
func (f *fleet) await(what string, done func() bool) {
	f.t.Helper()
	if !poll(done) {
		f.t.Fatalf("gave up waiting for %s\n%v", what, ledger.Check(f.history()).Err())
	}
}

// rest waits until the queue is empty, every request has been served, and every job
// runs on every shard, evenly spread. It then lists the open windows.
func (f *fleet) rest() {
	f.t.Helper()
	emptied := f.emptyQueue()
	rest, settled := f.restOf(f.jobs)
	if f.rests = append(f.rests, rest); !settled {
		for _, w := range f.jobs {
			f.t.Logf("%+v", f.status(w.Spec.Name))
		}
		f.t.Fatal(ledger.Check(f.history()).Err())
	}
	if !emptied {
		f.t.Fatalf("the queue did not empty\n%v", ledger.Check(f.history()).Err())
	}
	f.listOpen(rest)
}

func (f *fleet) restOf(jobs []work) (rest ledger.Rest, settled bool) {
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
	settled = poll(func() bool {
		if time.Since(looked) > 2*time.Second {
			f.unpark(jobs)
			if f.recurring != nil {
				f.retryFailedOn(f.recurring.Name, "")
			}
			looked = time.Now()
		}
		h.Events = f.events()
		rest.Events = len(h.Events)
		return len(ledger.Unsettled(h, rest)) == 0 && len(ledger.Owed(h, rest)) == 0
	})
	return rest, settled
}

// unpark does as an operator would: four crashes in a row park an innocent run too.
func (f *fleet) unpark(jobs []work) {
	for _, w := range jobs {
		for index, shard := range f.status(w.Spec.Name).Shards {
			if shard.State == rota.ShardParked {
				f.operate(ledger.Act{Kind: ledger.Unpark, Target: w.Spec.Name, Shard: index}, func(ctx context.Context, name string) error {
					return f.operator.Resume(ctx, name, index)
				})
			}
		}
	}
}

// operate makes an operator's call on the act's job.
func (f *fleet) operate(act ledger.Act, call func(ctx context.Context, job string) error) {
	defer f.beginAct(act)()
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	if err := call(ctx, act.Target); err != nil {
		f.t.Errorf("%s: %v", act.Kind, err)
	}
}

func (f *fleet) override(kind ledger.ActKind, job string, o rota.Override) {
	f.operate(ledger.Act{Kind: kind, Target: job}, func(ctx context.Context, job string) error {
		return f.operator.Override(ctx, job, o)
	})
}

// status is zero for a job that cannot be read, as before the leader has stored it.
func (f *fleet) status(job string) rota.JobStatus {
	status, _ := f.operator.Job(f.t.Context(), job)
	return status
}

// finish lets the fleet come to rest, stops it, and judges its whole history.
func (f *fleet) finish() ledger.Report {
	f.t.Helper()
	f.rest()
	var wg sync.WaitGroup
	for _, r := range f.live() {
		wg.Go(r.stop)
	}
	wg.Wait()
	report := ledger.Check(f.history())
	f.t.Log(report)
	if err := report.Err(); err != nil {
		f.t.Fatal(err)
	}
	return report
}
