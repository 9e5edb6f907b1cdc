package window

import (
	"slices"
	"sort"
	"time"

	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// Window is the time (Since, At] that one run covers. A trigger's is empty: Since equals At.
type Window struct {
	Since time.Time `json:"since"`
	At    time.Time `json:"at"`
}

// Timing is a schedule without its bounds. The zero value has no scheduled times.
type Timing struct {
	Schedule string `json:"schedule"`
	TimeZone string `json:"timeZone,omitempty"`
}

// times returns nil unless the timing HasPeriods.
func (t Timing) times() *schedule.Schedule {
	if t.Schedule == "" {
		return nil
	}
	times, err := job.Spec{Schedule: t.Schedule, TimeZone: t.TimeZone}.FireTimes()
	if err != nil || times.Kind() != schedule.Cron && times.Kind() != schedule.Every {
		return nil
	}
	return times
}

// HasPeriods reports whether the timing has fixed scheduled times that repeat.
func (t Timing) HasPeriods() bool { return t.times() != nil }

// Range is consecutive windows that together cover (Since, Until]. The boundaries between
// them are the scheduled times of Timing, or lie Step apart. With neither, it is one window.
type Range struct {
	Since, Until time.Time
	Timing       Timing
	// Step is in whole milliseconds.
	Step time.Duration
	// Qualified means that the runs' IDs name the starts of their windows too.
	Qualified bool
	// Joined means that it was made from ranges that lay apart, or that differed.
	// If it is also Qualified, its boundaries are not those of the original runs.
	Joined bool
}

// Single returns the range of one window. It uses the timing if the window is one of its
// periods, so that the next period can extend it.
func Single(w Window, timing Timing) Range {
	r := Range{Since: w.Since.UTC(), Until: w.At.UTC()}
	if times := timing.times(); times != nil && times.Next(w.Since).Equal(w.At) && times.Next(w.Since.Add(-1)).Equal(w.Since) {
		r.Timing = timing
	}
	return r
}

// Count returns the number of windows.
func (r Range) Count() int { return r.boundariesUpTo(r.Until.Add(-1)) + 1 }

// boundariesUpTo counts the boundaries in (Since, t], for a t before Until.
func (r Range) boundariesUpTo(t time.Time) int {
	switch times := r.Timing.times(); {
	case !t.After(r.Since):
		return 0
	case times != nil:
		return times.Count(r.Since, t)
	case r.Step > 0:
		return int((t.UnixMilli() - r.Since.UnixMilli()) / r.Step.Milliseconds())
	default:
		return 0
	}
}

// boundary returns where window n begins, counting from 0. Past the last, it returns Until.
func (r Range) boundary(n int) time.Time {
	switch {
	case n <= 0:
		return r.Since
	case n >= r.Count():
		return r.Until
	}
	// A schedule can count its scheduled times quickly, but cannot go straight to the nth.
	since := r.Since.UnixMilli()
	offset := sort.Search(int(r.Until.UnixMilli()-since), func(offset int) bool {
		return r.boundariesUpTo(time.UnixMilli(since+int64(offset))) >= n
	})
	return time.UnixMilli(since + int64(offset)).UTC()
}

// Window returns window n, counting from 0.
func (r Range) Window(n int) Window { return Window{r.boundary(n), r.boundary(n + 1)} }

// endedBy counts the windows that end at t or earlier.
func (r Range) endedBy(t time.Time) int {
	if !t.Before(r.Until) {
		return r.Count()
	}
	return r.boundariesUpTo(t)
}

// Slice returns the windows from n up to, but not including, end. There must be some.
func (r Range) Slice(n, end int) Range {
	r.Since, r.Until = r.boundary(n), r.boundary(end)
	return r
}

// split returns the windows from n up to end, and the others.
func (r Range) split(n, end int) (picked, others Ranges) {
	if n >= end {
		return nil, Ranges{r}
	}
	if n > 0 {
		others = append(others, r.Slice(0, n))
	}
	if count := r.Count(); end < count {
		others = append(others, r.Slice(end, count))
	}
	return Ranges{r.Slice(n, end)}, others
}

// uncovered returns what is left of the range once a run has covered w.
func (r Range) uncovered(w Window) (left Ranges) {
	switch {
	case !w.Since.After(r.Since) && !w.At.Before(r.Until):
		return nil
	case !r.overlaps(w.Since, w.At):
		return Ranges{r}
	case r.Joined && r.Qualified:
		// Its boundaries are not those of real runs, and may have changed since the run was requested.
		before, after := r, r
		before.Until, after.Since = w.Since, w.At
		for _, part := range (Ranges{before, after}) {
			if part.Since.Before(part.Until) {
				left = append(left, part)
			}
		}
		return left
	}
	first := 0
	if w.Since.After(r.Since) {
		first = r.endedBy(w.Since.Add(-1)) + 1
	}
	_, left = r.split(first, r.endedBy(w.At))
	return left
}

func (r Range) overlaps(since, until time.Time) bool {
	return r.Since.Before(until) && r.Until.After(since)
}

// step returns the length of the range's windows, or 0 if a Step cannot describe them.
func (r Range) step() time.Duration {
	if r.Timing != (Timing{}) || r.Step > 0 {
		return r.Step
	}
	// The last comparison fails for a window that is too long for a Duration.
	if length := r.Until.Sub(r.Since); wholeMilli(r.Since) && wholeMilli(r.Until) && r.Since.Add(length).Equal(r.Until) {
		return length
	}
	return 0
}

func wholeMilli(t time.Time) bool { return t.Nanosecond()%int(time.Millisecond) == 0 }

// extended returns the range with the next one added, if that changes no window.
func (r Range) extended(next Range) (_ Range, ok bool) {
	if !r.Until.Equal(next.Since) || r.Qualified != next.Qualified || r.Timing != next.Timing || r.Qualified && r.Joined != next.Joined {
		return r, false
	}
	if r.Timing == (Timing{}) {
		r.Step = r.step()
		if r.Step == 0 || r.Step != next.step() {
			return r, false
		}
	}
	r.Until, r.Joined = next.Until, r.Joined || next.Joined
	return r, true
}

// Ranges is a set of windows, in the order of Since. Two windows can overlap, as when a backfill fails
// inside the window of a catch-up run. Its methods return changed copies.
type Ranges []Range

// Count returns the number of windows.
func (rs Ranges) Count() (n int) {
	for _, r := range rs {
		n += r.Count()
	}
	return n
}

// Split returns the windows that end between from and to inclusively, and the others.
// A zero time leaves that side open.
func (rs Ranges) Split(from, to time.Time) (picked, others Ranges) {
	for _, r := range rs {
		if r.Until.Before(from) || !to.IsZero() && r.Since.After(to) {
			others = append(others, r)
			continue
		}
		end := r.Count()
		if !to.IsZero() {
			end = r.endedBy(to)
		}
		in, out := r.split(r.endedBy(from.Add(-1)), end)
		picked, others = append(picked, in...), append(others, out...)
	}
	return picked.sorted(), others.sorted()
}

// Between returns the first result of Split.
func (rs Ranges) Between(from, to time.Time) Ranges {
	picked, _ := rs.Split(from, to)
	return picked
}

// Has reports whether the window lies within one that is in the set.
func (rs Ranges) Has(w Window) bool {
	return slices.ContainsFunc(rs, func(r Range) bool {
		return !r.Since.After(w.Since) && !r.Until.Before(w.At) &&
			(r.Joined && r.Qualified || r.endedBy(w.At.Add(-1)) == r.boundariesUpTo(w.Since))
	})
}

// With returns the set with a range added, as part of its neighbours if it continues them.
func (rs Ranges) With(added Range) Ranges {
	all := make(Ranges, 0, len(rs)+1)
	for _, r := range rs {
		if both, ok := r.extended(added); ok {
			added = both
		} else if both, ok := added.extended(r); ok {
			added = both
		} else {
			all = append(all, r)
		}
	}
	return append(all, added).sorted()
}

// withWindow is With for the range of one window, which the set may hold already.
func (rs Ranges) withWindow(single Range) Ranges {
	same := func(r Range) bool {
		if r.Since.After(single.Since) || r.Until.Before(single.Until) {
			return false
		}
		if r.Joined && r.Qualified {
			return true
		}
		w := r.Window(r.endedBy(single.Until.Add(-1)))
		return r.Qualified == single.Qualified && w.Since.Equal(single.Since) && w.At.Equal(single.Until)
	}
	if slices.ContainsFunc(rs, same) {
		return rs
	}
	return rs.With(single)
}

// uncovered returns the windows that do not lie within w.
func (rs Ranges) uncovered(w Window) (left Ranges) {
	for _, r := range rs {
		left = append(left, r.uncovered(w)...)
	}
	return left.sorted()
}

func (rs Ranges) overlaps(since, until time.Time) bool {
	return slices.ContainsFunc(rs, func(r Range) bool { return r.overlaps(since, until) })
}

// sorted sorts in place.
func (rs Ranges) sorted() Ranges {
	slices.SortStableFunc(rs, func(a, b Range) int { return a.Since.Compare(b.Since) })
	return rs
}

// shortened joins the oldest ranges until at most limit are left. The result covers at
// least the same time, but the boundaries within the joined range are lost.
func (rs Ranges) shortened(limit int) Ranges {
	if len(rs) <= limit {
		return rs
	}
	oldest, kept := rs[:len(rs)-limit+1], rs[len(rs)-limit+1:]
	last := slices.MaxFunc(oldest, func(a, b Range) int { return a.Until.Compare(b.Until) })
	return append(Ranges{Unknown(oldest[0].Since, last.Until)}, kept...)
}

// Unknown returns a range that stands for runs whose boundaries are not known.
func Unknown(since, until time.Time) Range {
	return Range{Since: since, Until: until, Qualified: true, Joined: true}
}

// Periods returns the timing's windows that end between from and to, inclusively.
func (t Timing) Periods(from, to time.Time) Ranges {
	times := t.times()
	if times == nil {
		return nil
	}
	since, until := times.Latest(from.Add(-1)), times.Latest(to)
	if since.IsZero() || !until.After(since) {
		return nil
	}
	return Ranges{{Since: since.UTC(), Until: until.UTC(), Timing: t}}
}
