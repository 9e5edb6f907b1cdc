package window_test

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

var (
	origin      = time.Date(2030, 3, 9, 0, 0, 0, 0, time.UTC)
	everySecond = window.Timing{Schedule: "@every 1s"}
)

func second(n int) time.Time { return origin.Add(time.Duration(n) * time.Second) }

func span(since, at int) window.Window {
	return window.Window{Since: second(since), At: second(at)}
}

func failure(w window.Window) window.Failure {
	return window.Failure{Window: w, Outcome: job.Failed, Error: "down"}
}

func expand(rs window.Ranges) (all []window.Window) {
	for _, r := range rs {
		for n := range r.Count() {
			all = append(all, r.Window(n))
		}
	}
	return all
}

// stored returns the record as it comes back from etcd, and its size there.
func stored(t *testing.T, w window.Windows) (back window.Windows, bytes int) {
	data, err := json.Marshal(w)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &back))
	return back, len(data)
}

// Below the limit, the record must behave as a plain list of windows does.
func TestRecordAgreesWithAList(t *testing.T) {
	timings := []window.Timing{everySecond, {Schedule: "*/7 * * * * *"}, {Schedule: "0 30 2,9 * * MON-FRI", TimeZone: "America/New_York"}, {}}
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
		pick := func(most int) window.Window {
			i := random.IntN(len(fires) - most)
			return window.Window{Since: fires[i], At: fires[i+1+random.IntN(most)]}
		}
		var record window.Windows
		var list []window.Window
		for range 80 {
			switch w := pick(4); random.IntN(10) {
			case 0:
				before := len(list)
				list = slices.DeleteFunc(list, func(o window.Window) bool { return !o.At.Before(w.Since) && !o.At.After(w.At) })
				require.Equal(t, before-len(list), record.Dismiss(w.Since, w.At), "seed %d", seed)
			case 1, 2:
				record.Succeed(w)
				list = slices.DeleteFunc(list, func(o window.Window) bool { return !o.Since.Before(w.Since) && !o.At.After(w.At) })
			default:
				if random.IntN(5) > 0 {
					w = pick(1)
				}
				record.Fail(failure(w), window.Past{Timing: timing})
				if !slices.Contains(list, w) {
					list = append(list, w)
				}
			}
			record, _ = stored(t, record)
			got := expand(record.Open)
			require.Len(t, got, len(list), "seed %d", seed)
			require.False(t, slices.ContainsFunc(list, func(w window.Window) bool { return !slices.Contains(got, w) }), "seed %d", seed)
			for _, f := range record.Errors {
				require.True(t, record.Open.Has(f.Window), "seed %d", seed)
			}
		}
	}
}

func TestOnlyARunThatCoversAllOfAWindowClosesIt(t *testing.T) {
	var w window.Windows
	w.Fail(failure(span(0, 4)), window.Past{Timing: everySecond})
	for n := range 4 {
		w.Succeed(span(n, n+1))
	}
	require.Equal(t, []window.Window{span(0, 4)}, expand(w.Open))
	w.Succeed(span(-1, 4))
	require.True(t, w.Empty())
	require.Empty(t, w.Errors)
}

func TestJoinsKeepIDsAndSpareDismissals(t *testing.T) {
	var w window.Windows
	past := window.Past{Timing: everySecond, Irregular: window.Ranges{window.Single(span(11, 13), window.Timing{})}}
	var failed []window.Window
	for n := 1; n < 3*(window.MaxRanges+40); n += 3 {
		w.Fail(failure(span(n, n+1)), past)
		if n == 4 {
			require.Equal(t, 1, w.Dismiss(second(5), second(5)))
		} else {
			failed = append(failed, span(n, n+1))
		}
	}
	require.Len(t, w.Open, window.MaxRanges)
	require.Len(t, w.Errors, window.ErrorsKept)
	open := expand(w.Open)
	require.Greater(t, len(open), len(failed))
	require.False(t, slices.ContainsFunc(failed, func(w window.Window) bool { return !slices.Contains(open, w) }))
	require.False(t, slices.ContainsFunc(w.Open, func(r window.Range) bool { return r.Qualified }))
	require.False(t, w.Open.Has(span(4, 5)), "it was dismissed")
	require.False(t, w.Open.Has(span(12, 13)), "its ID has another window")
}

// The worst case for space: nothing repeats, and every error is long.
func TestIrregularFailuresStayOpenInBoundedSpace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var w window.Windows
	var irregular window.Ranges
	var failed []window.Window
	for n := 0; len(failed) < 3*window.MaxRanges; {
		run := span(n, n+2+random.IntN(300))
		change := window.Change{Irregular: window.Ranges{window.Single(run, window.Timing{})}, Past: window.Past{Timing: everySecond}}
		if random.IntN(2) == 0 {
			change.Failure, failed = &window.Failure{Window: run, Outcome: job.Failed, Error: strings.Repeat("x", 2000)}, append(failed, run)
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
			require.Subset(t, failed, expand(window.Ranges{r}))
		}
		w.Succeed(window.Window{Since: r.Since, At: r.Until})
	}
	require.True(t, w.Empty())
}

func TestAsBefore(t *testing.T) {
	wanted := everySecond.Periods(second(1), second(9))
	known := []window.Range{
		window.Single(span(-3, 2), everySecond),
		window.Single(window.Window{Since: second(4).Add(-time.Millisecond), At: second(4)}, everySecond),
		window.Single(span(6, 7), everySecond),
		window.Unknown(second(5), second(8)),
	}
	got, changed := window.AsBefore(wanted, known, false)
	require.True(t, changed)
	var plain, qualified []window.Window
	for _, r := range got {
		if r.Qualified {
			qualified = append(qualified, expand(window.Ranges{r})...)
		} else {
			plain = append(plain, expand(window.Ranges{r})...)
		}
	}
	require.ElementsMatch(t, []window.Window{span(0, 1), span(-3, 2), span(2, 3), span(4, 5), span(6, 7), span(8, 9)}, plain)
	require.ElementsMatch(t, []window.Window{span(3, 4), span(5, 6), span(7, 8)}, qualified)

	got, _ = window.AsBefore(everySecond.Periods(second(4), second(4)), known, true)
	require.Equal(t, expand(known[1:2]), expand(got))
	_, changed = window.AsBefore(wanted, known[2:3], false)
	require.False(t, changed)
}

func TestAPlanRunsEachShardOldestFirst(t *testing.T) {
	var planner window.Planner
	for shard := range 4 {
		planner.Add(1, shard, window.Inputs{Shards: 4}, everySecond.Periods(second(1), second(2)))
	}
	planner.Add(2, 1, window.Inputs{Shards: 2, ShardParam: "west"}, window.Ranges{window.Single(span(5, 9), everySecond)})
	data, err := json.Marshal(planner.Plan(2))
	require.NoError(t, err)
	var plan window.Plan
	require.NoError(t, json.Unmarshal(data, &plan))
	require.True(t, plan.Index())
	require.Len(t, plan.Parts, 2)
	require.Equal(t, []int{4, 5}, []int{plan.Count(0), plan.Count(1)})
	require.Equal(t, window.Run{Window: span(1, 2), Inputs: window.Inputs{Shards: 4}, Generation: 1, Shard: 3}, plan.Run(1, 3))
	require.Equal(t, window.Run{Window: span(5, 9), Inputs: window.Inputs{Shards: 2, ShardParam: "west"}, Generation: 2, Shard: 1}, plan.Run(1, 4))
	var left []window.Window
	plan.Left(1, 3, func(_ int, r window.Range) { left = append(left, expand(window.Ranges{r})...) })
	require.Equal(t, []window.Window{span(1, 2), span(5, 9)}, left)
}

// Whatever decodes must be safe to use, and must come back the same.
func FuzzRanges(f *testing.F) {
	f.Add(`{"timings":[{"schedule":"@every 1s"}],"ranges":[[1900000000000,5000,1],[1000,6000,0,2000,3],[-9,0,0,0,0,5,5]]}`)
	f.Add(`{"ranges":[[],[9223372036854775807,1],[0,5,2]]}`)
	f.Add(`{"ranges":[[0,1,0,0,0,999999]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var ranges, again window.Ranges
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
