//go:build unix

package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// storm injects overlapping faults into a fleet. The seed fixes their order, targets
// and lengths, but not how they fall against the replicas' own timing.
type storm struct {
	*fleet
	random   *rand.Rand
	machines []*machine
	// spare is empty but during a join.
	spare           *machine
	members, pauses lock
	submitter       *submitter
	// round holds the faults still to come before each has had its share.
	round    []fault
	injected map[string]int
}

// A lock is taken by one goroutine and given back by another.
type lock = *sync.Mutex

// machine has a network and a clock, which outlast the replicas on it.
type machine struct {
	name  string
	links links
	skew  time.Duration
	// replica is guarded by process.
	replica          *replica
	process, network lock
}

// stormJobs is a job of each kind. The quick ones run every few units of time.
func stormJobs(unit time.Duration) []testJob {
	with := func(spec job.Spec, change func(*job.Spec)) job.Spec { change(&spec); return spec }
	once := func(s *job.Spec) { s.CatchUp = job.CatchUpOnce }
	// These outlast an outage by retrying, since a run that is out of retries would hold up its follow-ups.
	retrying := func(spec job.Spec) job.Spec {
		spec.CatchUp, spec.Retries, spec.Backoff = "", 100, job.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
		return spec
	}
	return []testJob{
		{Spec: every(unit, "all", 12)},
		// Its records are packed, and go into their own keys when few runs end together.
		{Spec: every(4*unit, "wide", 48)},
		{Spec: with(every(2*unit, "once", 8), once), Takes: unit / 2},
		{Spec: with(every(2*unit, "none", 6), func(s *job.Spec) { s.CatchUp = job.CatchUpNone }), Takes: unit / 2},
		{Spec: with(every(2*unit, "at-most-once", 6), func(s *job.Spec) { s.AtMostOnce = true }), Takes: unit / 4},
		{Flaky: true, Spec: with(every(4*unit, "flaky", 4), func(s *job.Spec) {
			s.Retries, s.Timeout, s.Backoff = 2, 200*time.Millisecond, job.Backoff{Min: 50 * time.Millisecond}
		})},
		{Spec: with(every(2*time.Second, "long", 4), once), Takes: 1800 * time.Millisecond},
		{Spec: with(every(2*time.Second, "checkpoints", 4), once), Steps: 6, Takes: 250 * time.Millisecond},
		{Spec: with(every(2*time.Second, "yielding", 4), once), Steps: 6, Takes: 250 * time.Millisecond, Yields: true},
		{Spec: retrying(every(4*unit, "source", 3)), FansOut: 2, Takes: unit / 4},
		{Spec: retrying(job.Spec{Name: "middle", Shards: 2, After: []string{"source"}}), Takes: unit / 4},
		{Spec: retrying(job.Spec{Name: "sum", Shards: 2, After: []string{"source", "middle"}})},
	}
}

func newStorm(t *testing.T, seed uint64, unit time.Duration) *storm {
	const machines = 4
	t.Log("seed", seed)
	queue := &job.Queue{Name: "tasks", Partitions: 8, Backoff: job.Backoff{Min: 50 * time.Millisecond}}
	s := &storm{
		// The drain timeout is shorter than the long runs, so some stops cancel them.
		fleet: newFleet(t, setup{
			etcd: etcdtest.New(t, 3), ttl: shortTTL, drain: time.Second, jobs: stormJobs(unit), queue: queue, seed: seed,
			recurring:  &job.Queue{Name: "recurring", Partitions: 4, Retries: 1, Backoff: queue.Backoff},
			broadcasts: []testJob{{Spec: job.Spec{Name: "broadcast", Schedule: "@every " + (2 * unit).String(), Broadcast: true}}},
		}),
		random: rand.New(rand.NewPCG(seed, 0)), members: new(sync.Mutex), pauses: new(sync.Mutex), injected: map[string]int{},
	}
	for i := range machines + 1 {
		s.machines = append(s.machines, &machine{
			name: fmt.Sprint("seat ", i), links: s.newLinks(), skew: s.between(-200*time.Millisecond, 200*time.Millisecond),
			process: new(sync.Mutex), network: new(sync.Mutex),
		})
	}
	s.machines, s.spare = s.machines[:machines], s.machines[machines]
	for _, machine := range s.machines {
		s.startReplica(machine)
	}
	s.submitter = newSubmitter(s.fleet, unit/4)
	s.submitter.replays = true
	s.rest()
	return s
}

func (s *storm) startReplica(machine *machine) {
	machine.replica = s.spawn(machine.links, settings{Skew: machine.skew})
	s.begin("start", machine.replica.name+" in "+machine.name)()
}

// survivor suffers every fault but death, so that a leak has time to show in it.
func (s *storm) survivor() *replica   { return s.machines[0].replica }
func (s *storm) killable() []*machine { return s.machines[1:] }

func (s *storm) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}

func newRound() (round []fault) {
	for _, f := range faults {
		round = append(round, slices.Repeat([]fault{f}, f.weight)...)
	}
	return round
}

// inject makes so many faults while tasks and requests come in, ends them all, and puts the jobs back as declared.
func (s *storm) inject(count int) {
	stopSubmitting := s.submitter.start()
	var wg sync.WaitGroup
	for ; count > 0 && !s.Failed(); count-- {
		if len(s.round) == 0 {
			s.round = newRound()
		}
		i := s.random.IntN(len(s.round))
		f := s.round[i]
		s.round = slices.Delete(s.round, i, i+1)
		s.injected[f.name]++

		// About half outlast the lease.
		b, lasts := f.choose(s, s.random), s.between(100*time.Millisecond, 5500*time.Millisecond)
		for _, lock := range b.needs {
			lock.Lock()
		}
		wg.Go(func() {
			for _, lock := range b.needs {
				defer lock.Unlock()
			}
			defer s.begin(ledger.ActionKind("fault: "+f.name), b.target)()
			if undo := b.apply(); undo != nil {
				time.Sleep(lasts)
				undo()
			}
		})
		time.Sleep(s.between(0, 1800*time.Millisecond))
	}
	wg.Wait()
	stopSubmitting()

	for _, w := range s.jobs {
		s.operate(ledger.Action{Kind: ledger.Edit, Target: w.Spec.Name}, s.Restore)
	}
	for _, w := range s.jobs {
		s.await("the last resize of "+w.Spec.Name, func() bool {
			s.resumeParked([]testJob{w})
			status := s.Status(w.Spec.Name)
			return !status.Resizing && len(status.Shards) == w.Spec.Shards
		})
	}
}
