//go:build unix

package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/proxy"
)

func TestNodeFrozenPastItsLease(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, setup{ttl: shortTTL, jobs: []testJob{tick, gated}})
	held, open := f.holdRuns(gated)
	victim := f.leader()
	// Just after a fire, so that its timers are set and none is due.
	f.awaitFires("tick", 0)
	// It will wake to no news, so that only its own guard can stop it.
	victim.links.set(proxy.Faults{DropReplies: true})
	unfreeze := victim.freeze()
	frozen := time.Now()
	f.awaitRecovery(held.on(victim)[0])
	f.await("all its shards to run elsewhere", func() bool {
		moved := f.attempts("tick").between(frozen.Add(time.Second), time.Now())
		return len(moved.latest()) == tick.Spec.Shards
	})
	unfrozen := time.Now()
	unfreeze()
	f.await("it to act", func() bool {
		return f.lapsed()[victim.name] || len(f.attempts("tick").on(victim).between(unfrozen, time.Now())) > 0
	})
	victim.links.set(proxy.Faults{})

	var woken attempts
	f.await("its run to be cancelled", func() bool {
		woken = f.attempts("gated").on(victim).where(func(a *ledger.Attempt) bool { return a.Cause == ledger.LeaseLost })
		return len(woken) > 0
	})
	require.Empty(t, woken[0].Saves, "its checkpoint was accepted")
	open()
	f.finish()
}

func TestNodeCutOffInMidRun(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, setup{ttl: shortTTL, jobs: []testJob{tick, gated}})
	held, open := f.holdRuns(gated)
	victim := f.leader()
	victim.links.set(proxy.Cut)
	f.awaitRecovery(held.on(victim)[0])
	victim.links.set(proxy.Faults{})
	open()
	f.finish()
}

// holdAndDropNew lets the held writes grow stale, with no newer one behind them to repair the harm.
var holdAndDropNew = proxy.Faults{Hold: true, DropRequests: true}

// Writes that timed out reach etcd after later ones, while their node is dead but
// still registered. Should one land, the successor finds a record from the past.
func TestWritesArriveLongAfterTheyTimedOut(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 2, setup{ttl: 5 * time.Second, jobs: []testJob{{Spec: every(250*time.Millisecond, "fast", 8)}}})
	victim := f.live()[0]
	link := victim.links[0]
	link.Set(proxy.Faults{Hold: true})
	f.await("calls to time out", func() bool { return link.Abandoned() >= 8 })
	link.Set(holdAndDropNew)
	f.awaitFires("fast", 2*time.Second)
	victim.kill()
	link.Set(proxy.Faults{})
	f.finish()
}
