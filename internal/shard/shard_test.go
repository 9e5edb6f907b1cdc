package shard_test

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/host/hosttest"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/queue"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/shard"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// fixture is a node with one job, "j", whose records are in memory. Its writes are never refused.
type fixture struct {
	t        *testing.T
	host     *host.Host
	set      *shard.Set
	declared shard.Declaration
	revision int64
	records  sync.Map // of int to scheduler.Record
	// starts gets each run that starts. Its handler then sleeps for runTime, even if it is cancelled.
	starts  chan job.Run
	runTime time.Duration
}

func newFixture(t *testing.T, runTime time.Duration) *fixture {
	f := &fixture{t: t, host: hosttest.New(t), starts: make(chan job.Run, 100), runTime: runTime}
	f.set = shard.NewSet(f.host, shard.Config{
		Declared: func(string) shard.Declaration { return f.declared }, Queues: queue.NewSet(f.host, queue.Config{}),
	})
	f.declared.Handler = func(_ context.Context, run job.Run) error {
		f.starts <- run
		time.Sleep(f.runTime)
		return nil
	}
	return f
}

// drain checks that the node can let go of everything.
func (f *fixture) drain() {
	f.host.Enter(host.Draining)
	f.set.StepAll()
	time.Sleep(f.runTime + time.Second)
	require.Zero(f.t, f.host.Unfinished.Load())
	require.Zero(f.t, f.set.Owned())
	require.Empty(f.t, f.host.Warnings.All())
}

func (f *fixture) join(id string) {
	f.host.Publish(func(p *host.Permit) { p.Session = &session{hosttest.NewSession(f.t, id), f} })
	f.set.Refresh("j")
}

func (f *fixture) encode(spec job.Spec) []byte {
	spec.Name, spec.Schedule = "j", "@every 10s"
	value, err := json.Marshal(jobstate.Job{Spec: spec.WithDefaults(), Timeline: jobstate.NewTimeline(false, time.Now().UTC())})
	require.NoError(f.t, err)
	return value
}

func (f *fixture) store(value []byte, plan string) {
	f.revision++
	f.set.Apply(store.Update{
		Jobs:  map[string]store.Entry{"j": {Value: value, Revision: f.revision, Created: 1}},
		Plans: map[string]store.Entry{"j": {Value: []byte(plan), Revision: f.revision}},
	}, false)
}

func (f *fixture) declareBroadcast() {
	parsed, err := jobstate.Parse("test", f.encode(job.Spec{Broadcast: true}), shard.Unstored)
	require.NoError(f.t, err)
	f.declared.Kind, f.declared.Unstored = jobstate.Broadcast, parsed
	f.host.Publish(func(p *host.Permit) { p.BroadcastsReady = true })
	f.set.Refresh("j")
}

type session struct {
	*hosttest.Session
	fixture *fixture
}

func (s *session) Shard(id store.ShardID, _ int64, _ int) host.Record {
	return &record{&s.fixture.records, id.Index}
}

func (*session) ClearBroadcastStarts(context.Context, string) error { return nil }

type record struct {
	all   *sync.Map
	index int
}

func (*record) TokenBase() int64 { return 0 }

func (r *record) Load(_ func(string) bool, done func(store.StoredShard)) {
	var stored store.StoredShard
	if value, ok := r.all.Load(r.index); ok {
		stored.Record, stored.Revision = value.(scheduler.Record), 1
	}
	go done(stored)
}

func (r *record) Store(w *scheduler.Write, done func(int64, scheduler.Refusal)) {
	r.all.Store(r.index, w.Record)
	go done(1, 0)
}

func TestABroadcastNeedsNoLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, time.Second)
		defer f.drain()
		f.declareBroadcast()
		first, second := <-f.starts, <-f.starts
		require.Equal(t, first.ScheduledAt, second.Since)
		require.True(t, second.ScheduledAt.Equal(time.Now()))
		require.Zero(t, f.set.Owned())
	})
}

func TestAJobCanTakeTheNameOfABroadcastThatStillRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 3*time.Second)
		defer f.drain()
		f.declareBroadcast()
		require.Contains(t, (<-f.starts).ID, "/node/")

		synctest.Wait()
		f.declared.Kind, f.declared.Unstored = jobstate.Sharded, nil
		f.store(f.encode(job.Spec{}), `{"a":[0]}`)
		f.set.Refresh("j")
		f.join("a")
		time.Sleep(15 * time.Second)
		require.Len(t, f.starts, 1)
		require.Contains(t, (<-f.starts).ID, "/j/0/")
	})
}

func TestAHandlerFromALostLeaseIsNotOverlapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, time.Minute)
		defer f.drain()
		f.store(f.encode(job.Spec{}), `{"a":[0],"b":[0]}`)
		f.join("a")
		first := <-f.starts

		f.join("b")
		time.Sleep(failover.StuckAfter + time.Millisecond)
		require.Equal(t, []string{`job "j" shard 0: stuck: its handler was cancelled and has not returned`}, f.host.Warnings.All())

		again := <-f.starts
		require.Equal(t, time.Minute, time.Since(first.ScheduledAt))
		require.Equal(t, first.ID, again.ID)
		require.True(t, again.Recovered)
	})
}

func TestShardsTakeTurnsUnderMaxPerNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, 20*time.Second)
		defer f.drain()
		f.store(f.encode(job.Spec{Shards: 3, MaxPerNode: 1}), `{"a":[0,1,2]}`)
		f.join("a")
		var order []int
		for range 6 {
			order = append(order, (<-f.starts).Shard)
			require.EqualValues(t, 1, f.host.Running.Load())
		}
		require.ElementsMatch(t, []int{0, 1, 2}, order[:3])
		require.Equal(t, order[:3], order[3:])
	})
}

func TestACorruptJobStopsWithAWarningUntilItIsRepaired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, time.Second)
		defer f.drain()
		value := f.encode(job.Spec{})
		f.store(value, `{"a":[0]}`)
		f.join("a")
		first := <-f.starts

		f.store([]byte("?"), `{"a":[0]}`)
		time.Sleep(time.Minute)
		require.Empty(t, f.starts)
		require.Contains(t, f.host.Warnings.All()[0], "its stored record is invalid")

		f.store(value, `{"a":[0]}`)
		require.Equal(t, first.ScheduledAt, (<-f.starts).Since)
	})
}
