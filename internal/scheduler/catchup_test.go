package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

var policies = []job.CatchUp{job.CatchUpOnce, job.CatchUpAll, job.CatchUpNone}

func TestOnTimeRunCostsOneWriteAfterwards(t *testing.T) {
	s := newScript(t, job.Spec{}).ranFirst()
	before := s.writes
	s.advance(20)
	s.expect("20: run (10,20]")
	require.Equal(t, before, s.writes)
	s.finish(nil)
	require.Equal(t, before+1, s.writes)
}

func TestCatchUpOnceRunsTheLatestTime(t *testing.T) {
	s := newScript(t, job.Spec{}).ranFirst()
	s.outage(47)
	s.finish(nil)
	s.advance(50)
	s.expect("47: run (10,40] folded 2", "50: run (40,50]")
}

func TestCatchUpAllRunsEachTime(t *testing.T) {
	s := newScript(t, job.Spec{CatchUp: job.CatchUpAll}).ranFirst()
	s.outage(47)
	for range 3 {
		s.finish(nil)
	}
	s.expect("47: run (10,20]", "47: run (20,30]", "47: run (30,40]")
}

func TestCatchUpNoneWidensTheNextWindow(t *testing.T) {
	s := newScript(t, job.Spec{CatchUp: job.CatchUpNone}).ranFirst()
	s.outage(47)
	s.advance(50)
	s.expect("47: skip 3 through 40", "50: run (10,50] folded 3")
}

func TestCatchUpNoneForgivesOrdinaryLateness(t *testing.T) {
	s := newScript(t, job.Spec{CatchUp: job.CatchUpNone}).ranFirst()
	s.outage(24)
	s.expect("24: run (10,20]")
}

func TestMaxLatenessSkipsOnlyStaleTimes(t *testing.T) {
	s := newScript(t, job.Spec{CatchUp: job.CatchUpAll, MaxLateness: 17 * time.Second}).ranFirst()
	s.outage(47)
	s.finish(nil)
	s.expect("47: skip 1 through 20", "47: run (10,30] folded 1", "47: run (30,40]")
}

func TestMaxLatenessCountsTheTimeSpentWriting(t *testing.T) {
	s := newScript(t, job.Spec{MaxLateness: 2 * time.Second}).ranFirst()
	s.release()
	s.advance(21.75)
	s.latency = 500 * time.Millisecond
	s.join("v1")
	s.expect("22.75: skip 1 through 20")
}

func TestAMonthOfMissedSecondsRecoversAtOnce(t *testing.T) {
	const month = 30 * 24 * 60 * 60
	for _, schedule := range []string{"@every 1s", "* * * * * ?"} {
		for policy, want := range map[job.CatchUp]string{
			job.CatchUpOnce: "2592000: run (1,2592000] folded 2591998",
			job.CatchUpAll:  "2592000: run (1,2]",
			job.CatchUpNone: "2592000: skip 2591999 through 2592000",
		} {
			s := newScript(t, job.Spec{Schedule: schedule, CatchUp: policy})
			s.outage(month)
			s.expect(want)
			require.Equal(t, 3, s.writes, "acquire, release, acquire")
		}
	}
}

func TestWritesSlowerThanThePeriodStillLeadToRuns(t *testing.T) {
	for _, policy := range policies {
		for _, limit := range []time.Duration{0, 10 * time.Second} {
			for _, once := range []bool{false, true} {
				t.Run(fmt.Sprint(policy, limit, once), func(t *testing.T) {
					s := newScript(t, job.Spec{Schedule: "@every 500ms", CatchUp: policy, MaxLateness: limit, AtMostOnce: once})
					s.latency = 3 * time.Second
					s.outage(60)
					for range 10 {
						for s.shard.Record().Started.IsZero() {
							s.advance(s.now.Sub(origin).Seconds() + 1)
						}
						require.Equal(t, 1, s.runs())
						s.finish(nil)
					}
				})
			}
		}
	}
}

func TestOverrunFollowsTheCatchUpPolicy(t *testing.T) {
	for policy, want := range map[job.CatchUp]string{
		job.CatchUpOnce: "31: run (10,30] folded 1",
		job.CatchUpAll:  "31: run (10,20]",
		job.CatchUpNone: "31: skip 2 through 30",
	} {
		s := newScript(t, job.Spec{CatchUp: policy})
		s.advance(31)
		s.finish(nil)
		s.expect("10: run (0,10]", want)
	}
}

func TestCancelOverrunFavoursTheNewRun(t *testing.T) {
	s := newScript(t, job.Spec{CancelOverrun: true, Retries: 3})
	s.advance(20)
	require.Equal(t, job.ErrOverrun, s.action.Cancel)
	s.end(failover.Ending{Err: errHandler, Cause: job.ErrOverrun})
	s.expect("10: run (0,10]", "20: cancel", "20: failed (0,10]", "20: run (10,20]")
}

func TestWaitingForASlotIsNotMissing(t *testing.T) {
	s := newScript(t, job.Spec{CatchUp: job.CatchUpNone, MaxPerNode: 1})
	s.slot(false)
	s.advance(25)
	require.Equal(t, scheduler.Waiting, s.stored.State)
	s.outage(27)
	s.expect("27: run (0,10]")
}

func TestASkippedRunIsNoLongerExemptFromCatchUp(t *testing.T) {
	s := newScript(t, job.Spec{Schedule: "@at 2027-03-01T12:00:10Z", MaxLateness: 2 * time.Second, MaxPerNode: 1})
	s.slot(false)
	s.advance(15)
	s.slot(true)
	s.release()
	s.expect("15: skip 1 through 10", "15: lost (1,10]")
	require.Zero(t, s.stored.Pending)
}

// Otherwise it goes to the back of the line, where its new run goes stale too.
func TestASlotIsKeptWhileASkipIsStored(t *testing.T) {
	s := newScript(t, job.Spec{CatchUp: job.CatchUpAll, MaxLateness: 8 * time.Second, MaxPerNode: 1})
	s.slot(false)
	s.advance(25)
	s.env.Now, s.env.Slot = s.now, true
	require.Equal(t, scheduler.Store, s.shard.Step(&s.env).Kind)
	require.True(t, s.shard.WantsSlot())
}
