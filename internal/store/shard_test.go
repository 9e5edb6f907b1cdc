package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

func TestAnAcquireSaysWhichConditionFailed(t *testing.T) {
	f := newFixture(t)
	s, other := f.join(), f.join()
	store := func(w scheduler.Write) scheduler.Refusal {
		why := make(chan scheduler.Refusal, 1)
		w.Acquire = true
		s.Shard(ShardID{"job", 0}, 1, 1).Store(&w, func(revision int64, refusal scheduler.Refusal) {
			assert.Zero(t, revision)
			why <- refusal
		})
		return <-why
	}
	require.Equal(t, scheduler.JobChanged, store(scheduler.Write{IfJob: 1}))
	require.Equal(t, scheduler.CommandChanged, store(scheduler.Write{IfCommand: 1}))
	require.Equal(t, scheduler.RecordChanged, store(scheduler.Write{IfRevision: 1}))
	require.Equal(t, scheduler.OwnerAlive, store(scheduler.Write{IfGone: other.ID()}))
}

// instant is a Transport that keeps its writes until they are finished.
type instant struct {
	Transport
	writes []registry.Write
}

func (*instant) ID() string                { return "node" }
func (i *instant) Submit(w registry.Write) { i.writes = append(i.writes, w) }

func (i *instant) finish() {
	for n := 0; n < len(i.writes); n++ {
		i.writes[n].Build()
		i.writes[n].Done(registry.Result{Revision: 1})
	}
	i.writes = i.writes[:0]
}

// Each scheduled run makes one such write.
func TestARoutineWriteMakesFewAllocations(t *testing.T) {
	write := &scheduler.Write{Record: scheduler.Record{Owner: "node", State: scheduler.Ready, Since: time.Unix(1, 0).UTC(), Next: time.Unix(2, 0).UTC()}}
	for shards, most := range map[int]float64{1: 4, packShards: 0.25} {
		transport := &instant{}
		records, handles := NewRecords(transport), make([]*Shard, shards)
		for i := range handles {
			handles[i] = records.Shard(ShardID{"job", i}, 1, shards)
		}
		allocations := testing.AllocsPerRun(10, func() {
			for _, h := range handles {
				h.Store(write, func(int64, scheduler.Refusal) {})
			}
			transport.finish()
		})
		t.Logf("%d shards: %.2f allocations for each write", shards, allocations/float64(shards))
		require.LessOrEqual(t, allocations/float64(shards), most)
	}
}
