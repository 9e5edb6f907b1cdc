package scheduler_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

var (
	origin      = time.Date(2030, 3, 9, 0, 0, 0, 0, time.UTC)
	everySecond = scheduler.Timing{Schedule: "@every 1s"}
)

func second(n int) time.Time { return origin.Add(time.Duration(n) * time.Second) }

func window(since, at int) scheduler.Window {
	return scheduler.Window{Since: second(since), At: second(at)}
}

func failure(w scheduler.Window) scheduler.Failure {
	return scheduler.Failure{Window: w, Outcome: job.Failed, Error: "down"}
}

func expand(rs scheduler.Ranges) (all []scheduler.Window) {
	for _, r := range rs {
		for n := range r.Count() {
			all = append(all, r.Window(n))
		}
	}
	return all
}

// stored returns the record as it comes back from etcd, and its size there.
func stored(t *testing.T, w scheduler.Windows) (back scheduler.Windows, bytes int) {
	data, err := json.Marshal(w)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &back))
	return back, len(data)
}

// Below the limit, the record must behave as a plain list of windows does.
func TestRecordAgreesWithAList(t *testing.T) {
	timings := []scheduler.Timing{everySecond, {Schedule: "*/7 * * * * *"}, {Schedule: "0 30 2,9 * * MON-FRI", TimeZone: "America/New_York"}, {}}
	for seed := range uint64(40) {
		random, timing := rand.New(rand.NewPCG(seed, 0)), timings[seed%4]
		times, _ := job.Spec{Schedule: timing.Schedule, TimeZone: timing.TimeZone}.FireTimes()
		fires := []time.Time{origin.Add(1234)}
		for last := fires[0]; len(fires) < 50; fires = append(fires, last) {
			if times == nil {
				last = last.Truncate(time.Second).Add(time.Duration(1+random.IntN(9)/8) * time.Second)
			} else {
				last = times.Next(last).UTC()
			}
		}
		pick := func(most int) scheduler.Window {
			i := random.IntN(len(fires) - most)
			return scheduler.Window{Since: fires[i], At: fires[i+1+random.IntN(most)]}
		}
		var record scheduler.Windows
		var list []scheduler.Window
		for range 80 {
			switch w := pick(4); random.IntN(10) {
			case 0:
				before := len(list)
				list = slices.DeleteFunc(list, func(o scheduler.Window) bool { return !o.At.Before(w.Since) && !o.At.After(w.At) })
				require.Equal(t, before-len(list), record.Dismiss(w.Since, w.At), "seed %d", seed)
			case 1, 2:
				record.Succeed(w)
				list = slices.DeleteFunc(list, func(o scheduler.Window) bool { return !o.Since.Before(w.Since) && !o.At.After(w.At) })
			default:
				if random.IntN(5) > 0 {
					w = pick(1)
				}
				record.Fail(failure(w), scheduler.Past{Timing: timing})
				if !slices.Contains(list, w) {
					list = append(list, w)
				}
			}
			record, _ = stored(t, record)
			got := expand(record.Open)
			require.Len(t, got, len(list), "seed %d", seed)
			require.False(t, slices.ContainsFunc(list, func(w scheduler.Window) bool { return !slices.Contains(got, w) }), "seed %d", seed)
			for _, f := range record.Errors {
				require.True(t, record.Open.Has(f.Window), "seed %d", seed)
			}
		}
	}
}

func TestOnlyARunThatCoversAllOfAWindowClosesIt(t *testing.T) {
	var w scheduler.Windows
	w.Fail(failure(window(0, 4)), scheduler.Past{Timing: everySecond})
	for n := range 4 {
		w.Succeed(window(n, n+1))
	}
	require.Equal(t, []scheduler.Window{window(0, 4)}, expand(w.Open))
	w.Succeed(window(-1, 4))
	require.True(t, w.Empty())
	require.Empty(t, w.Errors)
}

func TestJoinsKeepIDsAndSpareDismissals(t *testing.T) {
	var w scheduler.Windows
	past := scheduler.Past{Timing: everySecond, Irregular: scheduler.Ranges{scheduler.Single(window(11, 13), scheduler.Timing{})}}
	var failed []scheduler.Window
	for n := 1; n < 3*(scheduler.MaxRanges+40); n += 3 {
		w.Fail(failure(window(n, n+1)), past)
		if n == 4 {
			require.Equal(t, 1, w.Dismiss(second(5), second(5)))
		} else {
			failed = append(failed, window(n, n+1))
		}
	}
	require.Len(t, w.Open, scheduler.MaxRanges)
	require.Len(t, w.Errors, scheduler.ErrorsKept)
	open := expand(w.Open)
	require.Greater(t, len(open), len(failed))
	require.False(t, slices.ContainsFunc(failed, func(w scheduler.Window) bool { return !slices.Contains(open, w) }))
	require.False(t, slices.ContainsFunc(w.Open, func(r scheduler.Range) bool { return r.Qualified }))
	require.False(t, w.Open.Has(window(4, 5)), "it was dismissed")
	require.False(t, w.Open.Has(window(12, 13)), "its ID has another window")
}

// The worst case for space: nothing repeats, and every error is long.
func TestIrregularFailuresStayOpenInBoundedSpace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var w scheduler.Windows
	var irregular scheduler.Ranges
	var failed []scheduler.Window
	for n := 0; len(failed) < 3*scheduler.MaxRanges; {
		run := window(n, n+2+random.IntN(300))
		change := scheduler.Change{Irregular: scheduler.Ranges{scheduler.Single(run, scheduler.Timing{})}, Past: scheduler.Past{Timing: everySecond}}
		if random.IntN(2) == 0 {
			change.Failure, failed = &scheduler.Failure{Window: run, Outcome: job.Failed, Error: strings.Repeat("x", 2000)}, append(failed, run)
		}
		change.Apply(&w, &irregular)
		n = int(run.At.Sub(origin).Seconds())
	}
	w, bytes := stored(t, w)
	remembered, err := json.Marshal(irregular)
	require.NoError(t, err)
	require.Less(t, 100*(bytes+len(remembered)), 1<<20, "a hundred shards")
	for _, run := range failed {
		require.True(t, w.Open.Has(run))
	}
	// A run whose ID is not qualified has the window that it had.
	for _, r := range w.Open {
		if !r.Qualified {
			require.Subset(t, failed, expand(scheduler.Ranges{r}))
		}
		w.Succeed(scheduler.Window{Since: r.Since, At: r.Until})
	}
	require.True(t, w.Empty())
}

func TestAsBefore(t *testing.T) {
	wanted := everySecond.Periods(second(1), second(9))
	known := []scheduler.Range{
		scheduler.Single(window(-3, 2), everySecond),
		scheduler.Single(scheduler.Window{Since: second(4).Add(-time.Millisecond), At: second(4)}, everySecond),
		scheduler.Single(window(6, 7), everySecond),
		scheduler.Unknown(second(5), second(8)),
	}
	got, changed := scheduler.AsBefore(wanted, known, false)
	require.True(t, changed)
	var plain, qualified []scheduler.Window
	for _, r := range got {
		if r.Qualified {
			qualified = append(qualified, expand(scheduler.Ranges{r})...)
		} else {
			plain = append(plain, expand(scheduler.Ranges{r})...)
		}
	}
	require.ElementsMatch(t, []scheduler.Window{window(0, 1), window(-3, 2), window(2, 3), window(4, 5), window(6, 7), window(8, 9)}, plain)
	require.ElementsMatch(t, []scheduler.Window{window(3, 4), window(5, 6), window(7, 8)}, qualified)

	got, _ = scheduler.AsBefore(everySecond.Periods(second(4), second(4)), known, true)
	require.Equal(t, expand(known[1:2]), expand(got))
	_, changed = scheduler.AsBefore(wanted, known[2:3], false)
	require.False(t, changed)
}

func TestAPlanRunsEachShardOldestFirst(t *testing.T) {
	var planner scheduler.Planner
	for shard := range 4 {
		planner.Add(1, shard, scheduler.Inputs{Shards: 4}, everySecond.Periods(second(1), second(2)))
	}
	planner.Add(2, 1, scheduler.Inputs{Shards: 2, ShardParam: "west"}, scheduler.Ranges{scheduler.Single(window(5, 9), everySecond)})
	data, err := json.Marshal(planner.Plan(2))
	require.NoError(t, err)
	var plan scheduler.Plan
	require.NoError(t, json.Unmarshal(data, &plan))
	require.True(t, plan.Index())
	require.Len(t, plan.Parts, 2)
	require.Equal(t, []int{4, 5}, []int{plan.Count(0), plan.Count(1)})
	require.Equal(t, scheduler.Run{Window: window(1, 2), Inputs: scheduler.Inputs{Shards: 4}, Generation: 1, Shard: 3}, plan.Run(1, 3))
	require.Equal(t, scheduler.Run{Window: window(5, 9), Inputs: scheduler.Inputs{Shards: 2, ShardParam: "west"}, Generation: 2, Shard: 1}, plan.Run(1, 4))
	var left []scheduler.Window
	plan.Left(1, 3, func(_ int, r scheduler.Range) { left = append(left, expand(scheduler.Ranges{r})...) })
	require.Equal(t, []scheduler.Window{window(1, 2), window(5, 9)}, left)
}

// Whatever decodes must be safe to use, and must come back the same.
func FuzzRanges(f *testing.F) {
	f.Add(`{"timings":[{"schedule":"@every 1s"}],"ranges":[[1900000000000,5000,1],[1000,6000,0,2000,3],[-9,0,0,0,0,5,5]]}`)
	f.Add(`{"ranges":[[],[9223372036854775807,1],[0,5,2]]}`)
	f.Add(`{"ranges":[[0,1,0,0,0,999999]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var ranges, again scheduler.Ranges
		if json.Unmarshal([]byte(text), &ranges) != nil {
			return
		}
		data, err := json.Marshal(ranges)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &again))
		require.Equal(t, ranges, again)
		for _, r := range ranges {
			require.True(t, r.Window(0).Since.Equal(r.Since) && r.Window(r.Count()-1).At.Equal(r.Until))
		}
	})
}
