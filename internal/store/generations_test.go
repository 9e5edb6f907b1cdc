package store

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

func TestHistoryOfFormerLayoutsIsBounded(t *testing.T) {
	f := newFixture(t)
	term := f.lead()
	const generations, each = 5, 6
	for n := range generations * each {
		entry := scheduler.HistoryEntry{Shards: 1, Generation: int64(1 + n/each), Seq: n % each, Fires: n}
		entry.Outcome = job.Failed
		_, err := term.Apply(f.ctx, []Edit{PutHistoryEntry("work", entry)})
		require.NoError(t, err)
	}
	edits, err := f.TrimHistory(f.ctx, "work")
	require.NoError(t, err)
	_, err = term.Apply(f.ctx, edits)
	require.NoError(t, err)

	left := 0
	require.NoError(t, f.History(f.ctx, "work", nil, func(_ string, entry scheduler.HistoryEntry) {
		left++
		require.GreaterOrEqual(t, entry.Fires, generations*each-RingSize)
	}))
	require.Equal(t, RingSize, left)
}

func TestTriggerKeysAreBoundedByAgeAndNumber(t *testing.T) {
	f := newFixture(t)
	term, now := f.lead(), time.Now()
	keys := []struct {
		job  string
		age  time.Duration
		kept bool
	}{{"quiet", TriggerKeyAge + 1, false}, {"quiet", TriggerKeyAge, true}, {"busy", 0, false}, {"busy", 0, true}, {"busy", 0, true}}
	for i, k := range keys {
		_, err := term.Apply(f.ctx, []Edit{PutTriggerKey(k.job, strconv.Itoa(i), TriggerKey{At: now.Add(-k.age)})})
		require.NoError(t, err)
	}
	require.NoError(t, term.RemoveTriggerKeys(f.ctx, now, 2))
	for i, k := range keys {
		stored, err := f.TriggerKey(f.ctx, k.job, strconv.Itoa(i))
		require.NoError(t, err)
		require.Equal(t, k.kept, stored.Revision != 0, "key %d", i)
	}
}
