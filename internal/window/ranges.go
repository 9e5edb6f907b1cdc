package window

import (
	"slices"
	"time"
)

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
