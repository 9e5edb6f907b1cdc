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

// storm deals overlapping faults to a fleet. The seed fixes their order, targets
// and lengths, but not how they fall against the replicas' own timing.
type storm struct {
	*fleet
	random *rand.Rand
	seats  []*seat
	// spare is empty but during a join.
	spare           *seat
	members, pauses turn
	submitter       *submitter
	// round holds the faults still to come before each has had its share.
	round []fault
	dealt map[string]int
}

// turn is a lock that one goroutine takes and another gives back.
type turn = *sync.Mutex

// seat is a machine: its network and its clock outlast the replicas on it.
type seat struct {
	name  string
	links links
	skew  time.Duration
	// replica is guarded by process.
	replica          *replica
	process, network turn
}

// stormJobs is a job of each kind. The quick ones fire every so many beats.
func stormJobs(beat time.Duration) []work {
	with := func(spec job.Spec, change func(*job.Spec)) job.Spec { change(&spec); return spec }
	once := func(s *job.Spec) { s.CatchUp = job.CatchUpOnce }
	// These outlast an outage by retrying, as a run that failed for good would hold its round.
	flowing := func(spec job.Spec) job.Spec {
		spec.CatchUp, spec.Retries, spec.Backoff = "", 100, job.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
		return spec
	}
	return []work{
		{Spec: every(beat, "all", 12)},
		// Its records go into sheets, and into their own keys when few end together.
		{Spec: every(4*beat, "wide", 48)},
		{Spec: with(every(2*beat, "once", 8), once), Takes: beat / 2},
		{Spec: with(every(2*beat, "none", 6), func(s *job.Spec) { s.CatchUp = job.CatchUpNone }), Takes: beat / 2},
		{Spec: with(every(2*beat, "at-most-once", 6), func(s *job.Spec) { s.AtMostOnce = true }), Takes: beat / 4},
		{Flaky: true, Spec: with(every(4*beat, "flaky", 4), func(s *job.Spec) {
			s.Retries, s.Timeout, s.Backoff = 2, 200*time.Millisecond, job.Backoff{Min: 50 * time.Millisecond}
		})},
		{Spec: with(every(2*time.Second, "long", 4), once), Takes: 1800 * time.Millisecond},
		{Spec: with(every(2*time.Second, "checkpoints", 4), once), Steps: 6, Takes: 250 * time.Millisecond},
		{Spec: with(every(2*time.Second, "yielding", 4), once), Steps: 6, Takes: 250 * time.Millisecond, Yields: true},
		{Spec: flowing(every(4*beat, "source", 3)), FansOut: 2, Takes: beat / 4},
		{Spec: flowing(job.Spec{Name: "middle", Shards: 2, After: []string{"source"}}), Takes: beat / 4},
		{Spec: flowing(job.Spec{Name: "sum", Shards: 2, After: []string{"source", "middle"}})},
	}
}

func newStorm(t *testing.T, seed uint64, beat time.Duration) *storm {
	const seats = 4
	t.Log("seed", seed)
	queue := &job.Queue{Name: "tasks", Partitions: 8, Backoff: job.Backoff{Min: 50 * time.Millisecond}}
	s := &storm{
		// The drain timeout is shorter than the long runs, so some stops cancel them.
		fleet: newFleet(t, setup{
			etcd: etcdtest.New(t, 3), ttl: shortTTL, drain: time.Second, jobs: stormJobs(beat), queue: queue, seed: seed,
			recurring:  &job.Queue{Name: "recurring", Partitions: 4, Retries: 1, Backoff: queue.Backoff},
			broadcasts: []work{{Spec: job.Spec{Name: "broadcast", Schedule: "@every " + (2 * beat).String(), Broadcast: true}}},
		}),
		random: rand.New(rand.NewPCG(seed, 0)), members: new(sync.Mutex), pauses: new(sync.Mutex), dealt: map[string]int{},
	}
	for i := range seats + 1 {
		s.seats = append(s.seats, &seat{
			name: fmt.Sprint("seat ", i), links: s.newLinks(), skew: s.between(-200*time.Millisecond, 200*time.Millisecond),
			process: new(sync.Mutex), network: new(sync.Mutex),
		})
	}
	s.seats, s.spare = s.seats[:seats], s.seats[seats]
	for _, seat := range s.seats {
		s.fill(seat)
	}
	s.submitter = newSubmitter(s.fleet, beat/4)
	s.submitter.replays = true
	s.rest()
	return s
}

func (s *storm) fill(seat *seat) {
	seat.replica = s.spawn(seat.links, settings{Skew: seat.skew})
	s.begin("start", seat.replica.name+" in "+seat.name)()
}

// elder suffers every fault but death, so that a leak has time to show in it.
func (s *storm) elder() *replica { return s.seats[0].replica }
func (s *storm) mortal() []*seat { return s.seats[1:] }

func (s *storm) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}

func newRound() (round []fault) {
	for _, f := range faults {
		round = append(round, slices.Repeat([]fault{f}, f.weight)...)
	}
	return round
}

// rage deals so many faults while tasks and requests come in, ends them all, and puts the jobs back as declared.
func (s *storm) rage(count int) {
	stopSubmitting := s.submitter.start()
	var wg sync.WaitGroup
	for ; count > 0 && !s.t.Failed(); count-- {
		if len(s.round) == 0 {
			s.round = newRound()
		}
		i := s.random.IntN(len(s.round))
		f := s.round[i]
		s.round = slices.Delete(s.round, i, i+1)
		s.dealt[f.name]++

		// About half outlast the lease.
		b, lasts := f.aim(s, s.random), s.between(100*time.Millisecond, 5500*time.Millisecond)
		for _, turn := range b.needs {
			turn.Lock()
		}
		wg.Go(func() {
			for _, turn := range b.needs {
				defer turn.Unlock()
			}
			defer s.begin(ledger.ActKind("fault: "+f.name), b.target)()
			if mend := b.strike(); mend != nil {
				time.Sleep(lasts)
				mend()
			}
		})
		time.Sleep(s.between(0, 1800*time.Millisecond))
	}
	wg.Wait()
	stopSubmitting()

	for _, w := range s.jobs {
		s.operate(ledger.Act{Kind: ledger.Edit, Target: w.Spec.Name}, s.operator.Restore)
	}
	for _, w := range s.jobs {
		s.await("the last resize of "+w.Spec.Name, func() bool {
			s.unpark([]work{w})
			status := s.status(w.Spec.Name)
			return !status.Resizing && len(status.Shards) == w.Spec.Shards
		})
	}
}
