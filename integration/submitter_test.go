//go:build unix

package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// callTimeout is shorter than most faults, so that some calls end with an unknown outcome.
const callTimeout = 1500 * time.Millisecond

// triggerEvery leaves the slowest jobs time to keep up.
const triggerEvery = 400 * time.Millisecond

// submitter puts, edits and cancels tasks, and triggers jobs, through links of its own. In a
// storm it also reruns and backfills jobs, and keeps recurring tasks.
type submitter struct {
	fleet   *fleet
	client  *rota.Client
	links   links
	network lock
	every   time.Duration
	// replays turns reruns and backfills on.
	replays bool
	// These belong to the goroutine that start makes, until it is stopped.
	random     *rand.Rand
	submitted  int
	backfilled time.Time
	// These belong to recur. For each recurring task they count its predecessors, and tell
	// whether its cancel has an unknown outcome.
	recurringRandom *rand.Rand
	replaced        [recurringTasks]int
	cancelling      [recurringTasks]bool
}

func newSubmitter(f *fleet, every time.Duration) *submitter {
	s := &submitter{fleet: f, links: f.newLinks(), network: new(sync.Mutex), every: every, random: rand.New(rand.NewPCG(f.seed, 1))}
	s.recurringRandom = rand.New(rand.NewPCG(f.seed, 2))
	var err error
	s.client, err = rota.NewClient(etcdtest.Client(f.T, s.links.addresses()), f.Namespace)
	require.NoError(f.T, err)
	return s
}

// start submits tasks until stop, after which none of its writes can still land.
func (s *submitter) start() (stop func()) {
	var wg sync.WaitGroup
	stopped := make(chan struct{})
	if s.fleet.recurring != nil {
		wg.Go(func() { s.putRecurring(stopped) })
	}
	wg.Go(func() {
		for tick := time.Tick(s.every); ; {
			select {
			case <-tick:
				if wg.Go(s.plan()); s.submitted%int(triggerEvery/s.every) == 0 {
					wg.Go(s.planTrigger())
				}
				if s.replays && s.submitted%int(replayEvery/s.every) == 0 {
					wg.Go(s.planReplay())
				}
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		wg.Wait()
		// A write that timed out cannot land after a later one.
		assert.True(s.fleet.T, clustertest.Poll(func() bool {
			return s.call(ledger.Put, s.newTask(0)) == ledger.Done
		}), "the submitter does not get through")
	}
}

func (s *submitter) call(kind ledger.CallKind, task job.Task) ledger.Answer {
	return s.fleet.call(s.client, callTimeout, kind, task)
}

func (s *submitter) newTask(delay time.Duration) job.Task {
	s.submitted++
	how := pick(s.random, []behavior{quick, quick, quick, quick, flaky, slow})
	return job.Task{ID: fmt.Sprint("t", s.submitted), At: dueIn(delay), Param: string(how)}
}

// dueIn keeps to whole milliseconds, as Run.ID does.
func dueIn(d time.Duration) time.Time { return time.Now().Add(d).Truncate(time.Millisecond) }

// plan makes all of one task's random choices, and returns its calls.
func (s *submitter) plan() func() {
	upTo := func(ms int) time.Duration { return time.Duration(s.random.IntN(ms)) * time.Millisecond }
	// Half of the calls race the due time closely, and half as widely as the clocks are skewed.
	near := func(due time.Time) time.Time {
		spread := pick(s.random, []int{10, 250})
		return due.Add(upTo(2*spread) - time.Duration(spread)*time.Millisecond)
	}
	first := s.newTask(upTo(1500))
	last, edits, cancels := first, s.random.IntN(3) == 0, s.random.IntN(2) == 0
	if edits {
		last = job.Task{ID: first.ID, At: first.At.Add(time.Millisecond + upTo(1000)), Param: string(pick(s.random, []behavior{quick, flaky}))}
	}
	editAt, cancelAt := near(first.At), near(last.At)
	return func() {
		s.call(ledger.Put, first)
		if edits {
			time.Sleep(time.Until(editAt))
			s.call(ledger.Put, last)
		}
		if cancels {
			time.Sleep(time.Until(cancelAt))
			s.call(ledger.Cancel, job.Task{ID: first.ID})
		}
	}
}

// planTrigger makes one trigger's random choices, and returns its call.
func (s *submitter) planTrigger() func() {
	f := s.fleet
	spec := pick(s.random, []jobPicker{anyJob, followUpJob})(s.random, f.jobs)
	// A trigger in the middle of the flow would wait for ever for the source to join it.
	for len(spec.After) == 1 {
		spec = followUpJob(s.random, f.jobs)
	}
	t := ledger.Trigger{Job: spec.Name, Param: fmt.Sprint("trigger ", s.submitted), Shards: pick(s.random, [][]int{nil, nil, nil, {0}})}
	return func() {
		ctx, cancel := context.WithTimeout(f.Ctx, callTimeout)
		defer cancel()
		t.From = time.Now()
		_, err := s.client.Trigger(ctx, t.Job, rota.Trigger{Shards: t.Shards, Param: &t.Param})
		t.Acknowledged = err == nil
		f.mu.Lock()
		defer f.mu.Unlock()
		f.triggers = append(f.triggers, t)
	}
}
