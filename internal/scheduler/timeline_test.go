package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

func TestFirstWindow(t *testing.T) {
	for want, spec := range map[string]job.Spec{
		"10: run (0,10]":    {},
		"5: run (-55,5]":    {Schedule: "5 * * * * ?"},
		"30: run (20,30]":   {Start: at(25)},
		"4: run (1,4]":      {Schedule: "@delay 3s"},
		"9: run (1,9]":      {Schedule: "@at 2027-03-01T12:00:09Z"},
		"1: run (-0.001,0]": {Schedule: "@at 2027-03-01T12:00:00Z"},
	} {
		s := newScript(t, spec)
		s.advance(30)
		s.expect(want)
	}
}

func TestDelayCountsFromTheEndAcrossAHandOver(t *testing.T) {
	s := newScript(t, job.Spec{Schedule: "@delay 3s"})
	s.advance(9)
	s.finish(nil)
	s.outage(10)
	s.advance(12)
	s.expect("4: run (1,4]", "12: run (4,12]")
}

func TestJitterDelaysTheStartAndNotTheScheduledTime(t *testing.T) {
	s := newScript(t, job.Spec{Jitter: 8 * time.Second, CatchUp: job.CatchUpNone, MaxLateness: time.Millisecond})
	jitter := s.action.Wake.Sub(at(10))
	require.True(t, jitter > 0 && jitter < 8*time.Second, jitter)
	s.advance(18)
	s.finish(nil)
	s.outage(19)
	s.advance(28)
	s.expect(secs(at(10).Add(jitter))+": run (0,10]", secs(at(20).Add(jitter))+": run (10,20]")
}

func TestEditCausesNoRunInThePast(t *testing.T) {
	const hour = 3600 // Second 0 is noon.
	s := newScript(t, job.Spec{Schedule: "0 0 23 * * ?", CatchUp: job.CatchUpAll})
	s.edit("schedule", "0 0 5 * * ?")
	s.advance(17 * hour)
	s.expect("61200: run (-46800,61200]")
}

func TestEditKeepsARunThatWasAlreadyDue(t *testing.T) {
	s := newScript(t, job.Spec{}).ranFirst()
	s.release()
	s.advance(22)
	s.edit("schedule", "@every 1m")
	s.join("v1")
	s.expect("22: run (10,20]")
}

func TestEditKeepsEveryRunThatWasMissed(t *testing.T) {
	s := newScript(t, job.Spec{CatchUp: job.CatchUpAll}).ranFirst()
	s.release()
	s.advance(35)
	s.edit("exclude", []string{"2031-12-25"})
	s.advance(45)
	s.edit("schedule", "@every 1m")
	s.advance(65)
	s.join("v1")
	for range 4 {
		s.finish(nil)
	}
	s.expect("65: run (10,20]", "65: run (20,30]", "65: run (30,40]", "65: run (40,60]")
}

func TestEditThatExcludesAMissedDateDropsItsRuns(t *testing.T) {
	const day = 24 * 3600
	s := newScript(t, job.Spec{Schedule: "0 0 13 * * ?", CatchUp: job.CatchUpAll})
	s.release()
	s.advance(3 * day)
	s.edit("exclude", []string{origin.AddDate(0, 0, 1).Format(time.DateOnly)})
	s.join("v1")
	s.finish(nil)
	s.finish(nil)
	s.expect("259200: run (-82800,3600]", "259200: run (3600,176400]")
}

func TestScheduledTimesThatNoLaterRunCoversAreLost(t *testing.T) {
	s := newScript(t, job.Spec{CatchUp: job.CatchUpNone, End: at(30)}).ranFirst()
	s.outage(50)
	s.expect("50: skip 2 through 30", "50: lost (10,30]")
	s.outage(60)
	s.expect()

	s = newScript(t, job.Spec{End: at(30)}).ranFirst()
	s.pause()
	s.advance(50)
	s.expect()
	s.resume()
	s.expect("50: lost (10,30]")

	s = newScript(t, job.Spec{End: at(0)})
	s.edit("schedule", "@at 2020-01-01T00:00:00Z")
	s.expect()
}

func TestEditLeavesARunThatMayHaveStartedAlone(t *testing.T) {
	s := newScript(t, job.Spec{})
	s.advance(9)
	s.edit("param", "x")
	s.expire() // With its watch stalled, it may go on to run the scheduled time at 10.
	s.edit("schedule", "@every 1m")
	s.advance(15)
	s.join("v1")
	s.finish(nil)
	s.advance(60)
	s.expect("15: run (0,10] recovered", "60: run (10,60]")
}

func TestPausedTimesFallIntoTheNextWindow(t *testing.T) {
	s := newScript(t, job.Spec{CatchUp: job.CatchUpAll}).ranFirst()
	s.pause()
	s.advance(35)
	s.resume()
	s.advance(40)
	s.expect("40: run (10,40] folded 2")
}

func TestPauseHoldsARetryUntilItEnds(t *testing.T) {
	s := newScript(t, job.Spec{Retries: 1})
	s.advance(10)
	s.pause()
	s.finish(errHandler)
	s.advance(35)
	s.resume()
	s.expect("10: run (0,10]", "35: run (0,10] attempt 2")
}

func TestAJobMayStartPaused(t *testing.T) {
	s := newScript(t, job.Spec{Paused: true})
	s.advance(35)
	s.resume()
	s.advance(40)
	s.expect("40: run (30,40]")
}

// resize takes the leader's step for the script's shard and one sibling.
func (s *script) resize(sibling scheduler.Record) bool {
	j, ready := scheduler.Resize(s.job, []scheduler.Record{s.stored.Record, sibling}, 2, s.now)
	if ready {
		if j.Generation != s.job.Generation {
			s.stored = storedRecord{}
		}
		s.expire()
		s.put(j)
		s.join("v1")
	}
	return ready
}

func TestResizeBringsOldShardsToTheCutFirst(t *testing.T) {
	s := newScript(t, job.Spec{Shards: 2}).ranFirst()
	s.edit("shards", 3)
	require.Empty(t, s.stored.Owner)
	s.advance(45)
	sibling := scheduler.Record{Since: at(30)}
	require.True(t, s.resize(sibling))
	s.expect("45: run (10,30] folded 1")
	require.Equal(t, 2, s.run.Shards)
	require.False(t, s.resize(sibling))
	s.finish(nil)
	require.True(t, s.resize(sibling))
	s.expect("45: run (30,40]")
	require.Equal(t, 3, s.run.Shards)
}

func TestTheCutIsNeverSkipped(t *testing.T) {
	s := newScript(t, job.Spec{Shards: 2, CatchUp: job.CatchUpNone, MaxLateness: time.Second}).ranFirst()
	s.edit("shards", 3)
	s.advance(100)
	s.resize(scheduler.Record{Since: at(30)})
	s.expect("100: skip 1 through 20", "100: run (10,30] folded 1")
}

func TestTheCutCoversWhatADeadOwnerMayHaveRun(t *testing.T) {
	s := newScript(t, job.Spec{Shards: 2}).ranFirst()
	s.edit("shards", 3)
	s.resize(scheduler.Record{Owner: "dead", State: scheduler.Ready, Since: at(10), Pending: scheduler.Pending{Next: at(20)}})
	require.Equal(t, at(20), s.job.Cut)
}

func TestAShardThatHasNeverRunStillRunsTheCut(t *testing.T) {
	s := newScript(t, job.Spec{Shards: 2, Start: at(15)}) // Its first window is (10,20].
	s.edit("shards", 3)
	s.advance(12)
	s.resize(scheduler.Record{Since: at(10)}) // Its sibling ran before Start was set.
	s.expect("12: run (0,10]")
	require.Equal(t, 2, s.run.Shards)
}

func TestDeleteWaitsForTheRunInProgress(t *testing.T) {
	s := newScript(t, job.Spec{})
	vacant := func() bool {
		return scheduler.Vacant([]scheduler.Record{s.stored.Record}, func(string) bool { return true })
	}
	s.advance(10)
	s.job.Deleting = true
	s.put(s.job)
	require.False(t, vacant())
	s.finish(nil)
	s.join("v1")
	require.True(t, vacant())
}
