package scheduler_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// request asks for runs whose windows lie between the given seconds.
func request(cause job.Cause, since float64, fires ...float64) *scheduler.Request {
	q := &scheduler.Request{Cause: cause, Since: at(since)}
	for _, fire := range fires {
		q.Fires = append(q.Fires, at(fire))
	}
	return q
}

func (s *script) ask(q *scheduler.Request) {
	s.revision++
	q.Generation, q.Revision, q.ID = s.job.Generation, s.revision, s.revision
	s.requests = s.requests.With(q.ID, q)
	s.step()
}

func (s *script) cancel(q *scheduler.Request) {
	s.requests = s.requests.With(q.ID, nil)
	s.put(s.job)
}

func TestBackfillTakesTurnsWithTheSchedule(t *testing.T) {
	s := newScript(t, job.Spec{})
	s.ask(request(job.Backfill, -90, -80, -70))
	s.advance(12)
	for range 3 {
		s.finish(nil)
	}
	s.advance(20)
	s.expect(
		"1: run (-90,-80] backfill 0/1 recovered", "12: succeeded (-90,-80]",
		"12: run (0,10]",
		"12: run (-80,-70] backfill 0/1 recovered", "12: succeeded (-80,-70]",
		"20: run (10,20]")
}

func TestCrashRepeatsOnlyTheRequestedRunInProgress(t *testing.T) {
	s := newScript(t, job.Spec{Schedule: "@manual"})
	s.ask(request(job.FollowUp, -30, -20))
	s.ask(request(job.FollowUp, -20, -10))
	s.finish(nil)
	first := s.run
	s.expect("1: run (-30,-20] follow-up 0/1", "1: succeeded (-30,-20]", "1: run (-20,-10] follow-up 0/1")
	s.expire()
	s.join("v1")
	require.Equal(t, first.ID, s.run.ID)
	s.finish(nil)
	s.outage(5)
	s.expect("1: run (-20,-10] follow-up 0/1 recovered", "1: succeeded (-20,-10]")
}

func TestOneShardRunsAllOfAFormerLayout(t *testing.T) {
	s := newScript(t, job.Spec{Schedule: "@manual"})
	q := request(job.Rerun, -20, -10)
	q.Layout, q.Only, q.Windows = &jobstate.Layout{Shards: 3}, []int{0, 2}, map[int]time.Time{2: at(-30)}
	s.ask(q)
	s.finish(nil)
	s.finish(nil)
	s.expect("1: run (-20,-10] rerun 0/3 recovered", "1: succeeded (-20,-10]", "1: run (-30,-10] rerun 2/3 recovered", "1: succeeded (-30,-10]")
}

func TestPauseHoldsAFollowUpAndNoTrigger(t *testing.T) {
	s := newScript(t, job.Spec{Schedule: "@manual"})
	s.pause()
	s.ask(request(job.Triggered, 3, 3))
	s.ask(request(job.FollowUp, -10, 0))
	s.advance(5)
	s.finish(nil)
	s.advance(8)
	s.resume()
	s.expect("3: run (3,3] trigger 0/1", "5: succeeded (3,3]", "8: run (-10,0] follow-up 0/1")
}

func TestResizeWaitsForARequest(t *testing.T) {
	s := newScript(t, job.Spec{})
	s.ask(request(job.Backfill, -30, -20, -10))
	s.edit("shards", 2)
	s.finish(nil)
	require.NotEmpty(t, s.stored.Owner)
	s.finish(nil)
	require.Empty(t, s.stored.Owner)
	require.Equal(t, 2, s.runs())
	require.False(t, s.requests.Await(1, 0, 1, &s.stored.Record))
}

func TestCancelThatOvertakesTheFirstWriteHolds(t *testing.T) {
	s := newScript(t, job.Spec{})
	q := request(job.Triggered, 1, 1)
	s.overtake = func() { s.cancel(q) }
	s.ask(q)
	s.advance(10)
	s.expect("10: run (0,10]")
}

func TestACommandCannotCloseASecondRunBeforeTheFirstIsStored(t *testing.T) {
	s := newScript(t, job.Spec{Schedule: "@manual"})
	s.job.Followed = true
	s.put(s.job)
	s.ask(request(job.FollowUp, -30, -20))
	s.ask(request(job.FollowUp, -20, -10))
	s.overtake = func() {
		s.put(s.job)
		s.give(scheduler.Reset, 0)
	}
	s.finish(nil)
	s.expect("1: run (-30,-20] follow-up 0/1", "1: receipt (-30,-20] failed false", "1: succeeded (-30,-20]", "1: run (-20,-10] follow-up 0/1")
}

func TestShardPauseIsCaughtUpOnlyWhenAsked(t *testing.T) {
	for catchUp, want := range map[bool]string{true: "35: run (10,20]", false: "40: run (10,40] folded 2"} {
		s := newScript(t, job.Spec{CatchUp: job.CatchUpAll}).ranFirst()
		paused, err := s.job.PauseShard(0, s.now)
		require.NoError(t, err)
		s.put(paused)
		s.advance(35)
		s.put(s.job.ResumeShard(0, s.now, catchUp))
		s.advance(40)
		s.expect(want)
	}
}
