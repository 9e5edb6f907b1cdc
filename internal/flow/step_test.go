package flow_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

// follower steps one follow-up, with the progress that a test sets.
type follower struct {
	flow.State
	in             flow.Input
	runs, subTasks flow.Progress
	// asked counts the questions about runs, which cost the leader reads.
	asked int
}

func follow(upstreams ...flow.Upstream) *follower {
	f := &follower{runs: flow.Finished, subTasks: flow.Finished}
	f.in = flow.Input{Upstreams: upstreams, Own: &flow.Receipts{}, Timeline: &jobstate.Timeline{}, MaxRelease: 100, Now: origin, Reader: f}
	return f
}

func (f *follower) SubTasks(flow.Window) (flow.Progress, string) { return f.subTasks, "queue" }

func (f *follower) Runs(string, flow.Span) flow.Progress {
	f.asked++
	return f.runs
}

// step returns the windows that it releases, and then those that it gives up.
func (f *follower) step() string {
	decision := f.Step(f.in)
	text := spans(decision.Release...)
	for _, window := range decision.State.GivenUp {
		text += " lost " + spans(window.Span)
	}
	f.State, f.in.Former = decision.State, f.in.Upstreams
	f.GivenUp = nil
	return text
}

// edit changes After, later than all receipts so far.
func (f *follower) edit(upstreams ...flow.Upstream) string {
	f.in.Upstreams, f.in.Revision = upstreams, 1
	return f.step()
}

func (f *follower) blocked() string {
	return fmt.Sprint(f.Blocked, " ", spans(f.OldestBlocked.Span), " ", f.OldestBlocked.Reason, " ", f.OldestBlocked.Job)
}

func fail(u flow.Upstream, since, fire int) {
	u.Put(scheduler.Receipt{Since: at(since), Fire: at(fire), Shards: 1, Failed: true}, 1, 0, origin)
}

func TestSixteenShardsThatFoldDifferently(t *testing.T) {
	const shards, periods, longest = 16, 180, 15
	random, top := rand.New(rand.NewPCG(1, 2)), upstream("top")
	f := follow(top)
	var since, next [shards]int
	for now := range periods {
		for shard := range shards {
			if next[shard] == now {
				if now > 0 {
					top.Put(scheduler.Receipt{Since: at(since[shard]), Fire: at(now), Shard: shard, Shards: shards}, 1, 0, origin)
				}
				since[shard], next[shard] = now, now+1+random.IntN(3)
			}
		}
		f.step()
		require.True(t, now <= longest || !f.End().Before(at(now-longest)), "at %d it has reached %v", now, f.End())
		require.Zero(t, f.Blocked+f.asked)
	}
	require.Len(t, f.Decided, 1)
	require.Greater(t, len(f.AwaitingSuccess), periods/4)
}

func TestSingleShardUpstreamsThatNeverShareAFire(t *testing.T) {
	even, odd := upstream("even"), upstream("odd", 0, 1)
	for second := 0; second < 28; second += 2 {
		succeed(even, at(second), at(second+2))
		succeed(odd, at(second+1), at(second+3))
	}
	even.FiresAt = func(time.Time) bool { return true }
	odd.FiresAt = even.FiresAt
	require.Equal(t, "(0,24](24,26](26,28]", follow(even, odd).step())
}

func TestWaitingWindowsSurviveAnEditOfAfter(t *testing.T) {
	waiting := func() (*follower, flow.Upstream, flow.Upstream) {
		a, b := upstream("a", 0, 10, 20, 30), upstream("b", 0, 10)
		fail(b, 10, 20)
		f := follow(a, b)
		f.runs = flow.Failed
		require.Equal(t, "(0,10]", f.step())
		require.Equal(t, "1 (10,20] failed upstream b", f.blocked())
		f.runs = flow.Finished
		return f, a, b
	}
	f, a, _ := waiting()
	require.Equal(t, "(10,20](20,30]", f.edit(a), "the broken upstream is removed")

	f, _, _ = waiting()
	require.Equal(t, "(20,40](40,50] lost (10,20]", f.edit(upstream("c", 40, 50)), "both are replaced")

	f, a, b := waiting()
	c := upstream("c")
	c.FiresAt, f.in.Now = func(time.Time) bool { return true }, at(35)
	require.Empty(t, f.edit(a, b, c), "an upstream is added")
	require.Equal(t, "1 (10,20] missing runs c", f.blocked())

	f, a, b = waiting()
	succeed(b, at(10), at(20))
	require.Equal(t, "(10,20]", f.edit(b, a), "their order is changed")

	f, _, _ = waiting()
	f.State, f.in.Timeline.Since = f.MarkDecided(flow.Span{Since: at(20), At: at(30)}), at(30)
	require.Equal(t, " lost (10,20]", f.edit(), "it gets a schedule after a later window has run")

	f, a, b = waiting()
	f.State = f.Abandon("b", []flow.Upstream{a, b})
	require.Equal(t, " lost (10,20]", f.step(), "the broken upstream is deleted")

	a = upstream("a", 0, 10, 20)
	f = follow(a, upstream("never ran"))
	require.Empty(t, f.step())
	require.Equal(t, "(0,10](10,20]", f.edit(a), "it has never run")
}

func TestANewFollowUpGoesOnFromItsOwnSchedule(t *testing.T) {
	require.Empty(t, follow().edit(upstream("a", 0, 10)), "a new job does not run for the past")
	for scheduled, want := range map[int]string{15: "(15,20](20,30]", 20: "(20,30]", 5: "(5,10](10,20](20,30]"} {
		f := follow()
		f.in.Timeline.Since = at(scheduled)
		require.Equal(t, want, f.edit(upstream("a", 10, 20, 30)))
	}
}

func TestAFollowUpThatHadAScheduleForAMoment(t *testing.T) {
	a := upstream("a", 0, 10)
	f := follow(a)
	f.step()
	// No step sees the schedule, which runs up to 30. The upstream is not followed from 40 to 60.
	for _, fire := range []int{20, 30, 40, 70} {
		succeed(a, at(fire-10), at(fire))
	}
	f.in.Timeline.Since, f.in.Now = at(30), at(55)
	require.Equal(t, "(30,40](40,60](60,70]", f.edit(a))
}

func TestABackfillOfPartOfAFailedWindowReleasesNothing(t *testing.T) {
	a := upstream("a", 0, 10)
	fail(a, 10, 14)
	a.Put(scheduler.Receipt{Since: at(13), Fire: at(14), Shard: 0, Shards: 1, Request: 7}, 2, 0, origin)
	f := follow(a)
	f.runs = flow.Failed
	require.Equal(t, "(0,10]", f.step())
	require.Equal(t, "2 (10,13] failed upstream a", f.blocked())
}

func TestAFailedSubTaskShowsBetweenReadsOfOpenWindows(t *testing.T) {
	a := upstream("a")
	a.Put(scheduler.Receipt{Since: at(0), Fire: at(1), Shards: 1, Request: 7}, 2, 0, origin)
	f := follow(a)
	f.runs, f.subTasks = flow.Unknown, flow.Failed
	require.Empty(t, f.step())
	require.Equal(t, "1 (0,1] failed sub-task queue", f.blocked())
}

func TestBlockedWindows(t *testing.T) {
	seconds := func(n int) (all []int) {
		for i := range n + 1 {
			all = append(all, i)
		}
		return all
	}
	paused := upstream("b", 0, 1)
	paused.Paused, paused.FiresAt = true, func(time.Time) bool { return true }
	behind := paused
	behind.Paused = false
	for name, c := range map[string]struct {
		upstreams []flow.Upstream
		adjust    func(*follower)
		want      string
	}{
		"paused upstream":      {[]flow.Upstream{upstream("a", 0, 1, 2), paused}, nil, "1 (1,2] missing runs b"},
		"upstream far behind":  {[]flow.Upstream{upstream("a", seconds(12)...), behind}, nil, "1 (1,2] missing runs b"},
		"upstream just behind": {[]flow.Upstream{upstream("a", seconds(4)...), behind}, nil, ""},
		"rarer upstream":       {[]flow.Upstream{upstream("a", seconds(23)...), upstream("daily", -1, 0)}, nil, ""},
		"failed sub-task":      {[]flow.Upstream{upstream("a", 0, 1)}, func(f *follower) { f.subTasks = flow.Failed }, "1 (0,1] failed sub-task queue"},
		"paused queue":         {[]flow.Upstream{upstream("a", 0, 1)}, func(f *follower) { f.subTasks = flow.Paused }, "1 (0,1] late sub-tasks queue"},
		"busy queue":           {[]flow.Upstream{upstream("a", 0, 1)}, func(f *follower) { f.subTasks = flow.Pending }, ""},
		"no room":              {[]flow.Upstream{upstream("a", 0, 1, 2)}, func(f *follower) { f.in.MaxRelease, f.in.BlockedBy = 0, flow.NoRoom }, "2 (0,1] no room "},
	} {
		t.Run(name, func(t *testing.T) {
			f := follow(c.upstreams...)
			if c.adjust != nil {
				c.adjust(f)
			}
			f.in.Now = at(60)
			f.step()
			if c.want == "" {
				require.Zero(t, f.Blocked, f.blocked())
				return
			}
			require.Equal(t, c.want, f.blocked())
			// A new leader has only just seen the receipts.
			before := f.State
			f.in.Now = origin
			f.step()
			require.True(t, f.Equal(&before))
		})
	}
}

func TestALongPauseLosesNoWindowUnseenAndKeepsTheRestForItsRun(t *testing.T) {
	const fires = flow.MaxFires + 200
	a := upstream("a", 0, 1)
	f := follow(a)
	f.step()
	f.in.Timeline.Pauses = []jobstate.Pause{{From: at(1), To: at(fires)}}
	lost := 0
	lead := func() {
		f.in.OverLimit = a.OverLimit(origin, func(fire *flow.Fire) bool { return f.AboutToRead(fire, f.in.Own) })
		f.State = f.Step(f.in).State
		lost, f.GivenUp = lost+len(f.GivenUp), nil
		for _, fire := range f.in.OverLimit {
			if !f.Needs(fire, true) {
				a.Remove(fire.At, 0, 0)
			}
		}
	}
	succeed(flow.Upstream{Receipts: f.in.Own}, at(0), at(1))
	for second := 1; second <= fires+10; second++ {
		succeed(a, at(second), at(second+1))
		if second%100 == 99 || second >= fires {
			lead()
		}
	}
	require.Equal(t, fmt.Sprintf("(%d,%d]", lost+1, fires+1), spans(f.AwaitingSuccess[0]))
	require.NotNil(t, a.Fire(at(lost+2)))
	require.Equal(t, fires-flow.MaxFires-1, lost)
}

func TestSubTasksCountTowardsTheLimit(t *testing.T) {
	a := upstream("a", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
	for _, fire := range a.Fires() {
		a.SetSubTaskBytes(fire, flow.MaxBytes/8)
	}
	require.Len(t, a.OverLimit(origin, unread), 2)
	a.Remove(at(1), 0, 0)
	require.Len(t, a.OverLimit(origin, unread), 1)
}
