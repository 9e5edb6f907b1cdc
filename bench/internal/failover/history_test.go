package failover

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rota/rota/bench/internal/replica"
)

func TestHistoryTellsTheKindsOfTroubleApart(t *testing.T) {
	const victim, survivor = 1, 2
	at := func(ms int) time.Time { return time.Unix(1000, 0).Add(time.Duration(ms) * time.Millisecond) }
	entry := func(step replica.Step, pid, shard, dueMs, atMs int) replica.Entry {
		return replica.Entry{Step: step, PID: pid, Shard: shard, Due: at(dueMs), At: at(atMs)}
	}
	h := newHistory(replica.Window{First: at(0), Fires: 1, Shards: 4}, []replica.Entry{
		entry(replica.Started, survivor, 3, -1000, -999), // before the window; shard 3 is lost
		entry(replica.Started, victim, 0, 0, 1),
		entry(replica.Started, victim, 1, 0, 2),
		entry(replica.Started, survivor, 2, 0, 7),
		entry(replica.Done, victim, 1, 0, 40),
		entry(replica.Cancelled, survivor, 2, 0, 50),
		entry(replica.Started, survivor, 0, 0, 3000),
		entry(replica.Started, survivor, 1, 0, 3010),
		entry(replica.Done, survivor, 0, 0, 3040),
		entry(replica.Done, survivor, 1, 0, 3050),
	})
	c := h.count()
	c.lateness = nil
	assert.Equal(t, count{due: 4, lost: 2, cancelled: 1, interrupted: 1, repeated: 2, needless: 1}, c)

	orphans, others := h.split(victim)
	last, ok := orphans.resumed(victim)
	assert.True(t, ok)
	assert.Equal(t, at(3010), last)
	assert.Equal(t, 7*time.Millisecond, others.count().lateness.Max())
	_, ok = others.resumed(survivor)
	assert.False(t, ok)
}
