package leader

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/sharding"
)

// fakeFeed delivers one update at a time.
type fakeFeed struct {
	ready   chan struct{}
	mu      sync.Mutex
	pending store.Update
}

func (f *fakeFeed) Ready() <-chan struct{} { return f.ready }
func (f *fakeFeed) Close()                 {}

func (f *fakeFeed) Take() store.Update {
	f.mu.Lock()
	defer f.mu.Unlock()
	u := f.pending
	f.pending = store.Update{Revision: u.Revision}
	return u
}

// send returns once the loop has dealt with the update.
func (f *fakeFeed) send(u store.Update) {
	f.mu.Lock()
	f.pending = u
	f.mu.Unlock()
	f.ready <- struct{}{}
	synctest.Wait()
}

// fakeBackend records a reconciler's calls. Its writes never come back unless the test sends them.
type fakeBackend struct {
	t              *testing.T
	cluster, pages fakeFeed
	warnings       *health.List

	// mu guards the rest.
	mu    sync.Mutex
	calls []string
	// These are the answers to calls.
	written, lastDeclared, free int64
	shards                      []scheduler.StoredShard
	readErr                     error
	refused                     []string
}

// lead runs a reconciler until the test ends.
func lead(t *testing.T, config Config) *fakeBackend {
	b := &fakeBackend{t: t, warnings: health.NewList(zap.NewNop()), free: math.MaxInt64}
	b.cluster.ready, b.pages.ready = make(chan struct{}), make(chan struct{})
	config.Now, config.Warnings = time.Now, b.warnings
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() { newReconciler(config, &jobCache{}, b).run(t.Context(), &b.cluster, &b.pages) })
	return b
}

func (b *fakeBackend) locked(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

func (b *fakeBackend) call(name string, answer func()) {
	b.locked(func() {
		b.calls = append(b.calls, name)
		answer()
	})
}

func (b *fakeBackend) jobRemoved(context.Context) (revision int64, _ error) {
	b.locked(func() { revision = b.lastDeclared })
	return revision, nil
}

func (b *fakeBackend) room(context.Context) (free int64) {
	b.call("room", func() { free = b.free })
	return free
}

func (b *fakeBackend) read(_ context.Context, in *reconcile.Inspection) (err error) {
	b.call("read "+in.Job.Name, func() { in.Shards, err = b.shards, b.readErr })
	return err
}

func (b *fakeBackend) apply(_ context.Context, edits []reconcile.Edit, _ map[string]error) (written int64, _ error) {
	for _, edit := range edits {
		b.call(strings.TrimPrefix(fmt.Sprintf("%T %s", edit, edit.JobName()), "reconcile."), func() { written = b.written })
	}
	return written, nil
}

func (b *fakeBackend) Refuse(job string, _ error) {
	b.call("refuse "+job, func() { b.refused = []string{job} })
}

func (b *fakeBackend) RemoveRefusal(_ context.Context, job string) {
	b.call("withdraw "+job, func() { b.refused = nil })
}

func (b *fakeBackend) Refused(context.Context) (jobs []string) {
	b.locked(func() { jobs = b.refused })
	return jobs
}

// expect lets time pass, and requires that these were the calls since it was last used.
func (b *fakeBackend) expect(after time.Duration, want ...string) {
	b.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	var calls []string
	b.locked(func() { calls, b.calls = b.calls, nil })
	require.Equal(b.t, want, calls)
}

func entries(revision int64, keysAndValues ...string) map[string]store.Entry {
	all := map[string]store.Entry{}
	for i := 0; i < len(keysAndValues); i += 2 {
		all[keysAndValues[i]] = store.Entry{Value: []byte(keysAndValues[i+1]), Revision: revision}
	}
	return all
}

var registration = fmt.Sprintf(`{"pages":1,"format":%d}`, store.Format)

// declare sends a node's page, which declares the job "pay".
func (b *fakeBackend) declare(revision int64, node, spec string) {
	page := store.Entry{Value: []byte(`{"pay":` + spec + `}`), Revision: revision}
	b.pages.send(store.Update{Revision: revision, Pages: map[store.PageID]store.Entry{{Node: node}: page}})
}

// start sends the first updates: node "a" declares the job "pay", which is stored with these
// further fields and is planned.
func (b *fakeBackend) start(spec, fields string) {
	b.declare(1, "a", spec)
	b.cluster.send(store.Update{
		Revision: 1, Nodes: entries(1, "a", registration), Plans: entries(1, "pay", `{"a":[0,1]}`),
		Jobs: entries(1, "pay", `{"spec":`+spec+`,"generation":1`+fields+`}`),
	})
}

const twoShards = `{"shards":2}`

func inBubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

func TestAPassWaitsForTheLastOnesWritesToComeBack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := lead(t, Config{})
		b.locked(func() { b.written = 5 })
		b.declare(1, "a", twoShards)
		b.expect(time.Minute) // The jobs have not been listed.
		b.cluster.send(store.Update{Revision: 1, Nodes: entries(1, "a", registration)})
		b.expect(0, "CreateJob pay", "PutPlan pay")

		b.cluster.send(store.Update{Revision: 4, Nodes: entries(4, "a", registration)})
		b.expect(time.Second - 1)
		b.expect(1, "CreateJob pay", "PutPlan pay")
	})
}

func TestSpecsAreHeldAfterAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := lead(t, Config{HoldSpecs: 10 * time.Second})
		b.start(twoShards, "")
		b.declare(2, "a", `{"shards":2,"param":"new"}`)
		b.expect(10*time.Second - 1)
		b.expect(1, "PutJob pay")
	})
}

func TestPlanningWaitsBrieflyForANodesPages(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := lead(t, Config{})
		b.start(twoShards, "")
		b.cluster.send(store.Update{Revision: 2, Nodes: entries(2, "b", registration, "c", registration)})
		b.declare(2, "b", twoShards)
		b.expect(maxJoinWait - 1)
		b.expect(1, "PutPlan pay")

		b.cluster.send(store.Update{Revision: 3, Nodes: entries(3, "d", registration)})
		b.expect(0)
		b.cluster.send(store.Update{Revision: 4, Nodes: entries(0, "a", "")})
		b.expect(0, "PutPlan pay") // A failover does not wait.
	})
}

func TestARemovedJobIsNotCreatedFromAWithdrawnDeclaration(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := lead(t, Config{})
		b.start(twoShards, "")
		b.locked(func() { b.lastDeclared = 2 })
		b.cluster.send(store.Update{Revision: 3, Jobs: entries(0, "pay", ""), Plans: entries(0, "pay", "")})
		b.expect(time.Minute)
		b.declare(2, "a", twoShards)
		b.expect(0, "CreateJob pay", "PutPlan pay")
	})
}

func TestASpecWithNoRoomIsTriedAgainUntilItIsReplaced(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := lead(t, Config{})
		b.locked(func() { b.free = 0 })
		b.start(twoShards, "")
		b.declare(2, "a", `{"shards":1000}`)
		b.expect(0, "room", "refuse pay")
		b.expect(readmitEvery, "room", "refuse pay")
		b.declare(3, "a", twoShards)
		b.expect(time.Minute, "withdraw pay")
	})
}

func TestAResizeIsInspectedWithoutPlanningAgain(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		planned := make(chan struct{}, 10)
		counted := sharding.StrategyFunc(func(_ sharding.Job, _ []sharding.Node, current []string) []string {
			planned <- struct{}{}
			return current
		})
		b := lead(t, Config{Strategies: map[string]sharding.Strategy{"counted": counted}})
		b.locked(func() { b.shards = []scheduler.StoredShard{{Record: scheduler.Record{Owner: "a"}}} })
		b.start(`{"shards":2,"strategy":"counted"}`, `,"resizing":true,"resizeBegan":"2000-01-01T00:00:00Z"`)
		b.expect(0, "read pay")
		b.expect(reinspectEvery, "read pay")

		b.locked(func() { b.shards = nil })
		b.cluster.send(store.Update{
			Revision: 2, Released: map[store.ShardID]struct{}{{Job: "pay"}: {}}, Plans: entries(2, "pay", `{"a":[0,1]}`),
		})
		b.expect(0, "read pay", "FinishResize pay")
		require.Len(t, planned, 1, "neither a release nor the leader's own plan is a reason to plan")
	})
}

func TestAFailedReadIsReportedAndRepeated(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := lead(t, Config{})
		b.locked(func() { b.readErr = errors.New("no answer") })
		b.start(twoShards, `,"deleting":true`)
		b.expect(0, "read pay")
		require.Equal(t, []string{`leader: job "pay": no answer`}, b.warnings.All())

		b.locked(func() { b.readErr = nil })
		b.expect(reinspectEvery, "read pay", "RemoveJob pay")
		require.Empty(t, b.warnings.All())
	})
}

func TestCleanUpPollsLessOftenUntilSomethingChanges(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		b := backoff{first: 4 * time.Second}
		wait := func() time.Duration {
			began := time.Now()
			<-b.due
			b.polled(true)
			return time.Since(began) / time.Second
		}
		b.restart()
		time.Sleep(time.Second)
		b.restart() // A stream of changes must not put the poll off for ever.
		require.Equal(t, []time.Duration{3, 8, 16, 30, 30}, []time.Duration{wait(), wait(), wait(), wait(), wait()})
		b.restart()
		require.EqualValues(t, 4, wait())
		b.polled(false)
		require.Nil(t, b.due)
	})
}

func TestASlowStrategyIsNotCalledAgainUntilItReturns(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		delays := make(chan time.Duration, 2)
		delays <- time.Minute
		delays <- 0
		bounded := Bounded(sharding.StrategyFunc(func(job sharding.Job, _ []sharding.Node, _ []string) []string {
			if job.Name == "broken" {
				panic("broken")
			}
			time.Sleep(<-delays)
			return []string{"a"}
		}))
		assign := func() { require.Equal(t, []string{"a"}, bounded.Assign(sharding.Job{}, nil, nil)) }
		began := time.Now()
		for range 2 {
			require.PanicsWithValue(t, "the strategy has not returned within a second", assign)
			require.Equal(t, time.Second, time.Since(began))
		}
		time.Sleep(time.Minute)
		assign()
		require.PanicsWithValue(t, "broken", func() { bounded.Assign(sharding.Job{Name: "broken"}, nil, nil) })
	})
}
