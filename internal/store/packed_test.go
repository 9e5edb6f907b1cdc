package store

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

// owner writes the records of a job that is wide enough for two packs.
type owner struct {
	*fixture
	session *heldSession
	handles []*Shard
	// want is what each record was last stored as.
	want []scheduler.Record
}

// heldSession keeps writes from the lanes while hold is locked.
type heldSession struct {
	*registry.Session
	hold sync.Mutex
}

func (s *heldSession) Submit(w registry.Write) { s.Session.Submit(heldWrite{w, s}) }

type heldWrite struct {
	registry.Write
	session *heldSession
}

func (w heldWrite) Build() registry.Change {
	w.session.hold.Lock()
	defer w.session.hold.Unlock()
	return w.Write.Build()
}

const wideShards = packShards + 40

func nobodyAlive(string) bool { return false }

func (f *fixture) owner() *owner {
	o := &owner{fixture: f, session: &heldSession{Session: f.join().Session}, want: make([]scheduler.Record, wideShards)}
	records := NewRecords(o.session)
	for i := range wideShards {
		o.handles = append(o.handles, records.Shard(ShardID{"job", i}, 1, wideShards))
	}
	return o
}

func (o *owner) load(shard int, alive func(string) bool) StoredShard {
	loaded := make(chan StoredShard)
	o.handles[shard].Load(alive, func(stored StoredShard) { loaded <- stored })
	return <-loaded
}

// store makes the writes at once, and returns how many landed.
func (o *owner) store(writes map[int]*scheduler.Write) (landed int) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	// No lane may build a write before all are there.
	o.session.hold.Lock()
	for shard, w := range writes {
		wg.Add(1)
		o.handles[shard].Store(w, func(revision int64, _ scheduler.Refusal) {
			defer wg.Done()
			mu.Lock()
			defer mu.Unlock()
			if revision != 0 {
				o.want[shard], landed = w.Record, landed+1
			}
		})
	}
	o.session.hold.Unlock()
	wg.Wait()
	return landed
}

func (o *owner) acquire(shard int, stored StoredShard) *scheduler.Write {
	w := &scheduler.Write{Record: stored.Record, Acquire: true, IfRevision: stored.Revision}
	w.Record.Owner, w.Record.Token, w.Record.State = o.session.ID(), 0, scheduler.Ready
	if stored.Revision == 0 {
		w.Record.Since, w.Record.Next = time.Unix(int64(shard%2), 0).UTC(), time.Unix(10, 0).UTC()
	}
	return w
}

func (o *owner) acquireAll() {
	writes := map[int]*scheduler.Write{}
	for shard := range wideShards {
		writes[shard] = o.acquire(shard, o.load(shard, nobodyAlive))
	}
	require.Equal(o, wideShards, o.store(writes))
}

func (o *owner) success(shard int) *scheduler.Write {
	r := o.want[shard]
	r.Since, r.Next, r.Successes, r.Recent = r.Next, r.Next.Add(time.Second), r.Successes+1, scheduler.RecentSuccesses(fmt.Sprint("@é ", shard, "/1/2"))
	r.State, r.Checkpoint = scheduler.Ready, ""
	return &scheduler.Write{Record: r}
}

func (o *owner) succeedAll() {
	writes := map[int]*scheduler.Write{}
	for shard := range wideShards {
		writes[shard] = o.success(shard)
	}
	require.Equal(o, wideShards, o.store(writes))
}

func (o *owner) requireStored() {
	stored, err := o.Shards(o.ctx, "job")
	require.NoError(o, err)
	for _, shard := range scheduler.ByIndex(stored, wideShards) {
		require.Equal(o, o.want[shard.Index], shard.Record, "shard %d", shard.Index)
	}
}

func (f *fixture) packs() int {
	n, err := f.conn.Count(f.ctx, generationDir(shardsDir, "job", 1)+packMark)
	require.NoError(f, err)
	return n
}

func TestRecordsReadBackWhereverTheyWereWritten(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random, o := rand.New(rand.NewPCG(seed, 0)), newFixture(t).owner()
	o.acquireAll()
	o.succeedAll()
	require.Equal(t, 2, o.packs())
	for range 40 {
		writes, share := map[int]*scheduler.Write{}, random.Float64()
		for shard := range wideShards {
			if random.Float64() < share*share {
				switch writes[shard] = o.success(shard); random.IntN(40) {
				case 0:
					writes[shard].Record.State, writes[shard].Record.Checkpoint = scheduler.Running, "half"
				case 1:
					writes[shard].IfJob = 1 // It is refused.
				}
			}
		}
		o.store(writes)
		o.requireStored()
		shard := random.IntN(wideShards)
		one, err := o.Shard(o.ctx, ShardID{"job", shard}, 1)
		require.NoError(t, err)
		require.Equal(t, o.want[shard], one.Record)
	}
}

func TestASuccessorSeesThePackOrIsRefused(t *testing.T) {
	f := newFixture(t)
	former, successor := f.owner(), f.owner()
	former.acquireAll()
	former.succeedAll()

	unread := successor.acquire(5, successor.load(5, func(string) bool { return true }))
	assert.Zero(t, successor.store(map[int]*scheduler.Write{5: unread}), "it has not read the pack")
	outdated := successor.acquire(5, successor.load(5, nobodyAlive))
	former.succeedAll()
	assert.Zero(t, successor.store(map[int]*scheduler.Write{5: outdated}), "the pack has changed since")

	term := f.lead()
	require.NoError(t, term.RemoveUnusedPacks(f.ctx))
	former.requireStored()
	successor.acquireAll()
	successor.requireStored()
	for shard := range wideShards {
		require.Equal(t, former.want[shard].Next, successor.want[shard].Next)
	}
	require.NoError(t, term.RemoveUnusedPacks(f.ctx))
	require.Zero(t, f.packs())
}

func TestLargeWritesGoByThemselves(t *testing.T) {
	o := newFixture(t).owner()
	o.acquireAll()
	writes := map[int]*scheduler.Write{}
	for shard := range 40 {
		writes[shard] = o.success(shard)
		writes[shard].History = []scheduler.HistoryEntry{{Attempts: 1, Shards: wideShards, Param: new(strings.Repeat("x", 64<<10))}}
	}
	require.Equal(t, 40, o.store(writes))
}

func TestACorruptPackHoldsOnlyItsOwnShards(t *testing.T) {
	f := newFixture(t)
	o, term := f.owner(), f.lead()
	o.acquireAll()
	o.succeedAll()
	for _, damage := range []string{"{", "null", "[{}]"} {
		f.write(registry.Put(packKey(ShardID{"job", 0}, 1, o.session.ID()), []byte(damage)))
		require.NoError(t, term.RemoveUnusedPacks(f.ctx))
		stored, err := f.Shards(f.ctx, "job")
		require.NoError(t, err)
		for _, shard := range stored {
			require.Equal(t, shard.Index < packShards, shard.Err != nil, "%s, shard %d", damage, shard.Index)
		}
	}
}

func TestAnOwnerRewritesARecordThatWasReplaced(t *testing.T) {
	o := newFixture(t).owner()
	o.acquireAll()
	o.write(registry.Delete(shardKey(ShardID{"job", 7}, 1)))
	for range 64 {
		o.succeedAll()
	}
	o.requireStored()
}
