package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

// Span is the time (Since, At]. A trigger's span is empty, and stands for At alone.
type Span struct {
	Since time.Time `json:"since"`
	At    time.Time `json:"at"`
}

// IsTrigger reports whether the span is a trigger's.
func (s Span) IsTrigger() bool { return jobstate.OffSchedule(s.At) }

// Holds reports whether a fire belongs to the span. A trigger belongs only to its own.
func (s Span) Holds(fire time.Time) bool {
	if jobstate.OffSchedule(fire) || s.IsTrigger() {
		return fire.Equal(s.At)
	}
	return fire.After(s.Since) && !fire.After(s.At)
}

// Overlaps reports whether two spans share any time. A trigger overlaps only itself.
func (s Span) Overlaps(other Span) bool { return s.Holds(other.At) || other.Holds(s.At) }

// from returns the part of the span after a time.
func (s Span) from(t time.Time) Span { return Span{timeutil.Latest(s.Since, t), s.At} }

func (s Span) equal(other Span) bool { return s.Since.Equal(other.Since) && s.At.Equal(other.At) }

// Spans is a set of times: spans in order, of which none touch. It holds no triggers.
type Spans []Span

// search returns the first span that ends at t or later.
func (all Spans) search(t time.Time) int {
	i, _ := slices.BinarySearchFunc(all, t, func(span Span, t time.Time) int { return span.At.Compare(t) })
	return i
}

// with returns a copy that holds the span too.
func (all Spans) with(span Span) Spans {
	from := all.search(span.Since)
	to := from
	for ; to < len(all) && !all[to].Since.After(span.At); to++ {
		span = Span{earlier(span.Since, all[to].Since), timeutil.Latest(span.At, all[to].At)}
	}
	return slices.Replace(slices.Clone(all), from, to, span)
}

// gaps returns the parts of a span that are not in the set.
func (all Spans) gaps(span Span) (gaps []Span) {
	for _, in := range all[all.search(span.Since):] {
		if !in.Since.Before(span.At) {
			break
		}
		if span.Since.Before(in.Since) {
			gaps = append(gaps, Span{span.Since, in.Since})
		}
		span.Since = in.At
	}
	if span.Since.Before(span.At) {
		gaps = append(gaps, span)
	}
	return gaps
}

// earlier differs from timeutil.Earliest: here the zero time is before all others.
func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
