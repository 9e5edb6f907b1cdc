package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/scheduler"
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
