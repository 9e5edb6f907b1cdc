//go:build unix

package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
)

const resize ledger.ActionKind = "resize"

func TestEveryReplicaReplacedWhileBusy(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, setup{ttl: defaultTTL, jobs: []testJob{tick, busy}})
	began := time.Now()
	for _, old := range f.live() {
		f.join()
		f.rest()
		old.stop()
		f.rest()
	}
	ended := time.Now()
	f.finishUndisturbed()
	t.Log("lateness of short runs:", f.attempts("tick").between(began, ended).lateness())
	t.Log("lateness of long runs:", f.attempts("busy").between(began, ended).lateness())
}

func TestJoinWaitsForRunsInProgress(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 1, setup{ttl: defaultTTL, jobs: []testJob{tick, gated}})
	_, open := f.holdRuns(gated)
	f.join()
	f.join()
	// One plan moves both jobs' shards, so by then the new nodes have tried for all.
	_, moved := f.restOf([]testJob{tick})
	require.True(t, moved, "idle shards did not move")
	f.awaitFires("tick", time.Second)
	open()
	f.finishUndisturbed()
}

func TestLeaderKilledInMidResize(t *testing.T) {
	t.Parallel()
	resized := testJob{Spec: every(250*time.Millisecond, "resized", 4), Gated: true, Takes: 100 * time.Millisecond}
	f := startFleet(t, 3, setup{ttl: shortTTL, jobs: []testJob{tick, resized}})
	for _, shards := range []int{7, 2} {
		// Runs in progress keep the resize from ending before the leader is dead.
		_, open := f.holdRuns(resized)
		leader := f.leader()
		f.override(resize, "resized", rota.Override{Shards: shards})
		require.True(t, f.Status("resized").Resizing)
		leader.kill()
		open()
		f.join()
		f.await("the resize to end", func() bool { return len(f.Status("resized").Shards) == shards })
		f.rest()
		require.Equal(t, shards, f.attempts("resized").latest()[0].Shards)
		resized.Spec.Shards = shards
	}
	f.finish()
}
