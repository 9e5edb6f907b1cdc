package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

func TestCrashRepeatsTheRunThatMayHaveStartedFirst(t *testing.T) {
	s := newScript(t, job.Spec{})
	s.advance(10)
	first := s.run
	s.expire()
	s.advance(45)
	s.join("v1")
	require.Equal(t, first.ID, s.run.ID)
	require.Greater(t, s.run.Token, first.Token)
	s.finish(nil)
	s.expect("10: run (0,10]", "45: run (0,10] recovered", "45: run (10,40] folded 2")
}

func TestCrashLongBeforeARunDoesNotMakeItRecovered(t *testing.T) {
	s := newScript(t, job.Spec{Schedule: "@every 1m"})
	s.expire()
	s.join("v1")
	s.advance(60)
	s.expect("60: run (0,60]")
}

func TestHandOverWaitsForTheRunAndRepeatsNothing(t *testing.T) {
	s := newScript(t, job.Spec{})
	s.advance(10)
	s.release()
	require.True(t, s.action.Yield)
	require.NotEmpty(t, s.stored.Owner)
	s.finish(nil)
	require.Empty(t, s.stored.Owner)
	s.join("v1")
	s.advance(20)
	s.expect("10: run (0,10]", "20: run (10,20]")
}

func TestAcquireRequiresTheFormerOwnerToBeGone(t *testing.T) {
	s := newScript(t, job.Spec{})
	env, shard := s.env, scheduler.NewShard(0)
	env.Self = "rival"
	require.Equal(t, scheduler.Read, shard.Step(&env).Kind)
	shard.Loaded(s.stored.Record, s.stored.revision)
	write := shard.Step(&env).Write
	require.Equal(t, s.env.Self, write.IfGone)
	require.Equal(t, s.stored.revision, write.IfRevision)
	shard.Refused(scheduler.OwnerAlive)
	require.Equal(t, scheduler.Wait, shard.Step(&env).Kind)
	shard.Stale()
	require.Equal(t, scheduler.Read, shard.Step(&env).Kind)
}

func TestDrainTimeoutKeepsTheCheckpointAndSpendsNoRetry(t *testing.T) {
	s := newScript(t, job.Spec{})
	s.advance(10)
	s.shard.Checkpoint("row-7")
	s.release()
	s.end(failover.Ending{Err: errHandler, Cause: job.ErrShutdown})
	s.join("v1")
	s.finish(nil)
	s.advance(20)
	s.expect("10: run (0,10]", "10: run (0,10] recovered from row-7", "20: run (10,20]")
}

func TestAHandlerThatIgnoresItsTimeoutShowsAsStuck(t *testing.T) {
	s := newScript(t, job.Spec{Timeout: 3 * time.Second})
	s.advance(14)
	require.Equal(t, scheduler.Running, s.stored.State)
	s.advance(15)
	require.Equal(t, scheduler.Stuck, s.stored.State)
}

func TestRetriesSurviveAHandOverAndThenRunOut(t *testing.T) {
	s := newScript(t, job.Spec{Retries: 1})
	s.advance(10)
	s.finish(errHandler)
	require.True(t, s.stored.NotBefore.After(s.now))
	s.outage(19)
	s.finish(errHandler)
	s.advance(20)
	s.expect("10: run (0,10]", "19: run (0,10] attempt 2", "19: failed (0,10]", "20: run (10,20]")
}

func TestPermanentErrorIsNotRetried(t *testing.T) {
	s := newScript(t, job.Spec{Retries: 5})
	s.advance(10)
	s.finish(job.Permanent(errHandler))
	s.expect("10: run (0,10]", "10: failed (0,10]")
}

func TestAtMostOnceRecordsACrashedRunAsLost(t *testing.T) {
	s := newScript(t, job.Spec{AtMostOnce: true})
	s.advance(10)
	s.expire()
	s.join("v1")
	s.advance(20)
	s.expect("10: run (0,10]", "10: lost (0,10]", "20: run (10,20]")
}

func TestAtMostOnceRecordsAnInterruptedRunAsLost(t *testing.T) {
	s := newScript(t, job.Spec{AtMostOnce: true})
	s.advance(10)
	s.end(failover.Ending{Err: errHandler, Cause: job.ErrLeaseLost})
	s.expect("10: run (0,10]", "10: lost (0,10]")
}

func TestAtMostOnceMakesARunThatItsDeadOwnerNeverStarted(t *testing.T) {
	s := newScript(t, job.Spec{AtMostOnce: true, CatchUp: job.CatchUpNone})
	s.expire()
	s.advance(18)
	s.join("v1")
	s.expect("18: run (0,10]")
}

// crash kills the node, and gives its successor time to start a run.
func (s *script) crash(build string) {
	s.expire()
	s.join(build)
	s.advance(s.now.Sub(origin).Seconds() + 60)
}

func parked(t *testing.T) *script {
	s := newScript(t, job.Spec{})
	s.advance(10)
	for range 10 {
		s.crash("v1")
	}
	require.Equal(t, 1+failover.MaxRecoveries, s.runs())
	require.Equal(t, scheduler.Parked, s.stored.State)
	return s
}

func TestUnparkGivesFreshRecoveries(t *testing.T) {
	s := parked(t)
	s.give(scheduler.Unpark, 10)
	for range 10 {
		s.crash("v1")
	}
	require.Equal(t, 1+failover.MaxRecoveries, s.runs())
}

func TestEachNewBuildGetsOneTryAtAParkedRun(t *testing.T) {
	s := parked(t)
	s.crash("v2")
	require.Equal(t, 1, s.runs())
	s.crash("v2")
	s.crash("v1")
	require.Zero(t, s.runs())
}

func TestOnlyACrashSpendsANewBuildsTry(t *testing.T) {
	s := parked(t)
	s.crash("v2")
	s.end(failover.Ending{Err: errHandler, Cause: job.ErrLeaseLost})
	require.Equal(t, 2, s.runs())
}

func TestKillFailsAParkedRun(t *testing.T) {
	s := parked(t)
	s.give(scheduler.Kill, 10)
	s.expect("610: failed (0,10]", "610: run (10,610] folded 59")
}

func TestKillHitsOnlyTheRunThatItNames(t *testing.T) {
	s := newScript(t, job.Spec{}).ranFirst()
	s.advance(20)
	s.give(scheduler.Kill, 10)
	s.expect("20: run (10,20]")
	s.give(scheduler.Kill, 20)
	s.end(failover.Ending{Err: errHandler, Cause: job.ErrKilled})
	s.expect("20: cancel", "20: failed (10,20]")
	require.Zero(t, s.command)
}

func TestResetBringsAShardBackFromTheFuture(t *testing.T) {
	s := newScript(t, job.Spec{}).ranFirst()
	s.outage(1000)
	s.finish(nil)
	s.now = at(15)
	s.give(scheduler.Reset, 0)
	s.advance(20)
	s.expect("1000: run (10,1000] folded 98", "20: run (15,20]")
}

func TestGuardLapsesBeforeTheLease(t *testing.T) {
	var guard failover.Guard
	require.False(t, guard.Holds(at(0)))
	guard = guard.Renewed(at(5), 10*time.Second).Renewed(at(4), 10*time.Second)
	require.True(t, guard.AllowsStart(at(13.5)), "a late reply must not shorten it")
	require.False(t, guard.Holds(at(14)))
	require.False(t, guard.AllowsStart(at(14)))
}
