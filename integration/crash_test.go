//go:build unix

package integration

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
)

// The jobs of the scripted tests. Their shards divide evenly among three replicas.
var (
	tick  = testJob{Spec: every(time.Second, "tick", 12)}
	busy  = testJob{Spec: every(time.Second, "busy", 6), Takes: 700 * time.Millisecond}
	gated = testJob{Spec: every(time.Second, "gated", 3), Gated: true}
)

func TestLeaderKilledInMidRun(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, setup{ttl: 5 * time.Second, jobs: []testJob{tick, gated}})
	held, open := f.holdRuns(gated)
	leader, before := f.leader(), f.attempts("tick").latest()
	killed := time.Now()
	leader.kill()
	recovery := f.awaitRecovery(held.on(leader)[0])
	open()
	f.rest()

	after := f.attempts("tick").between(killed, time.Now())
	stayed := after.where(func(a *ledger.Attempt) bool { return before[a.Shard].Process != leader.name })
	for _, a := range stayed {
		require.Equal(t, before[a.Shard].Token, a.Token, "%s changed hands", a.ID)
		require.False(t, a.Recovered, a.ID)
	}
	require.Len(t, f.attempts("gated").where(func(a *ledger.Attempt) bool { return a.Recovered }), 1)
	f.finish()
	t.Logf("failover %v after kill -9, at a TTL of %v", recovery.Start.Sub(killed).Round(time.Millisecond), f.ttl)
	t.Log("lateness of the shards that stayed:", stayed.lateness())
}

func TestOwnerKilledAndThenItsSuccessor(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, setup{ttl: shortTTL, jobs: []testJob{tick, gated}})
	held, open := f.holdRuns(gated)
	attempt := held[0]
	for range 2 {
		for _, r := range f.live() {
			if r.name == attempt.Process {
				r.kill()
			}
		}
		attempt = f.awaitRecovery(attempt)
	}
	open()
	f.finish()
	for _, shard := range f.Status("gated").Shards {
		require.Equal(t, rota.ShardNoNode, shard.State)
		require.Zero(t, shard.Started, "it is still stored as running")
	}
}

func TestRunThatKillsItsProcessIsParked(t *testing.T) {
	t.Parallel()
	crashingJob := testJob{Spec: every(time.Second, "poisoned", 1), Poisoned: true}
	for name, resume := range map[string]func(f *fleet, fix func()){
		"until an operator resumes it": func(f *fleet, fix func()) {
			fix()
			f.operate(ledger.Action{Kind: ledger.ResumeParked, Target: "poisoned"}, func(ctx context.Context, job string) error {
				return f.Resume(ctx, job, 0)
			})
		},
		"until a new build comes": func(f *fleet, _ func()) {
			for _, r := range f.live() {
				r.stop()
				f.spawn(r.links, settings{Build: fixedBuild})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFleet(t, 2, setup{ttl: shortTTL, jobs: []testJob{tick, crashingJob}})
			fix := f.turnOn(crashesOn)
			f.await("the run to be parked", func() bool {
				parked := f.Status("poisoned").Shards[0].State == rota.ShardParked
				if len(f.live()) < 2 {
					f.join()
				}
				return parked
			})
			_, carriedOn := f.restOf([]testJob{tick})
			require.True(t, carriedOn, "the other job does not run")
			fatal := f.attempts("poisoned").where(func(a *ledger.Attempt) bool { return a.Outcome == ledger.Fatal })
			if len(f.lapsed()) == 0 { // A lease lost to a busy machine counts as a crash too.
				require.Len(t, fatal, 4, "the first try and three recoveries")
			}

			resume(f, fix)
			f.awaitRecovery(fatal[len(fatal)-1])
			f.finish()
		})
	}
}
