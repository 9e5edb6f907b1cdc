package flow_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
)

var (
	seedCount = flag.Uint64("seeds", 20, "how many random graphs to run")
	firstSeed = flag.Uint64("seed", 1, "the first seed")
)

// TestRandomGraphs holds the windows against obvious code, which sees every run that
// was ever made and keeps no state.
func TestRandomGraphs(t *testing.T) {
	var windows, uneven, lost int
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		m := newModel(t, seed)
		for busy := true; busy; {
			if busy = m.work(); busy && m.oneIn(2) {
				continue // The leader lags.
			}
			for m.lead() {
				busy = true
			}
			if m.oneIn(10) {
				m.each(m.checkPrompt)
				m.changeLeader()
			}
		}
		m.each(m.checkPrompt)
		m.each(m.checkEnd)
		m.each(func(v *vertex) {
			windows, lost = windows+len(v.released), lost+len(v.lost)
			uneven += len(slices.DeleteFunc(v.released, func(window flow.Span) bool { return v.ranBy(window.At, true) }))
		})
	}
	t.Logf("%d windows released, %d of them with no common fire; %d windows given up", windows, uneven, lost)
}

func (m *model) each(check func(followUp *vertex)) {
	for _, v := range m.jobs {
		if len(v.after) > 0 {
			check(v)
		}
	}
}

func (m *model) failf(v *vertex, format string, args ...any) {
	m.Helper()
	m.Fatalf("%s: %s\nreleased %s\nlost %s\npauses %v\nreplay: go test ./internal/flow -run Random -seed %d -seeds 1",
		v.name, fmt.Sprintf(format, args...), spans(v.released...), spans(v.lost...), v.pauses.Pauses, m.seed)
}

func spans(all ...flow.Span) (text string) {
	for _, s := range all {
		text += fmt.Sprintf("(%v,%v]", s.Since.Sub(origin).Seconds(), s.At.Sub(origin).Seconds())
	}
	return text
}

// ranBy reports whether every shard of each upstream has run for exactly this time.
func (v *vertex) ranBy(fire time.Time, well bool) bool {
	return !slices.ContainsFunc(v.after, func(u *vertex) bool {
		ran, shards := 0, -1
		for _, r := range u.made {
			if r.Fire.Equal(fire) && (!well || !r.Failed) {
				ran, shards = ran+1, r.Shards
			}
		}
		return ran != shards
	})
}

// covered reports whether each upstream's successes fill the span, on every shard.
func (v *vertex) covered(span flow.Span) bool {
	if span.IsTrigger() {
		return v.ranBy(span.At, true)
	}
	return !slices.ContainsFunc(v.after, func(u *vertex) bool {
		const sixtieths = 60 // Every shard count divides it.
		var filled time.Duration
		for _, r := range u.made {
			if !r.Failed && r.span().Overlaps(span) {
				within := span.At.Sub(span.Since) - max(0, r.Since.Sub(span.Since)) - max(0, span.At.Sub(r.Fire))
				filled += within * sixtieths / time.Duration(r.Shards)
			}
		}
		return filled != sixtieths*span.At.Sub(span.Since)
	})
}

func (v *vertex) paused(fire time.Time) bool {
	_, paused := v.pauses.PauseAt(fire)
	return paused && !jobstate.OffSchedule(fire)
}

func (m *model) checkNew(v *vertex, span flow.Span) {
	for _, earlier := range slices.Concat(v.released, v.lost) {
		if earlier.Overlaps(span) {
			m.failf(v, "%s overlaps %s", spans(span), spans(earlier))
		}
	}
}

func (m *model) checkGivenUp(v *vertex, span flow.Span) {
	m.checkNew(v, span)
	if m.weight == 0 && v.covered(span) {
		m.failf(v, "%s is given up, though its upstreams have succeeded", spans(span))
	}
}

func (m *model) checkRelease(v *vertex, window flow.Span) {
	m.checkNew(v, window)
	if !v.covered(window) || !window.IsTrigger() && !v.firesAt(window.At) && len(v.lost) == 0 {
		m.failf(v, "%s is released before its upstreams have succeeded, or where their schedules do not meet", spans(window))
	}
	if v.paused(window.At) && !slices.ContainsFunc(slices.Concat(v.released, v.lost), func(s flow.Span) bool { return s.Since.Equal(window.At) }) {
		m.failf(v, "%s ends in a pause, though the next window could take it in", spans(window))
	}
	for second := range last {
		if fire := at(second); window.Holds(fire) && !fire.Equal(window.At) && !v.paused(fire) && v.ranBy(fire, false) {
			m.failf(v, "%s should have ended at %d", spans(window), second)
		}
	}
	m.checkResults(v, window)
}

// checkResults requires that a window reads the result of each run that ends in it, and no other.
func (m *model) checkResults(v *vertex, window flow.Span) {
	for _, u := range v.after {
		output := flow.Output{Job: u.name, Window: window}
		var want, got []string
		whole := true
		for _, r := range u.made {
			for _, receipt := range r.receipts {
				output.AddReceipt(receipt, receipt.Request)
			}
			if window.Holds(r.Fire) {
				want = append(want, r.id())
			}
			whole = whole && (len(r.receipts) > 0 && !r.Failed || !window.Overlaps(r.span()))
		}
		results, missing := output.Results()
		for _, result := range results {
			got = append(got, result.Value)
		}
		slices.Sort(want)
		slices.Sort(got)
		if !whole || missing != "" || !slices.Equal(want, got) {
			m.failf(v, "%s reads %v of %s's %v: %s", spans(window), got, u.name, want, missing)
		}
	}
}

// checkNotLate requires that no released window has left this run out.
func (m *model) checkNotLate(u *vertex, r *run) {
	for _, v := range u.followers {
		if slices.ContainsFunc(v.released, func(window flow.Span) bool { return window.Holds(r.Fire) }) {
			m.failf(v, "%s's run %+v comes after its window", u.name, r)
		}
	}
}

// checkPrompt requires that only its own runs block a window, and that receipts stay within the retention limits.
func (m *model) checkPrompt(v *vertex) {
	since := origin
	for second := 1; second <= last; second++ {
		if fire := triggerAt(second); v.ranBy(fire, true) && !v.dealtWith(fire) {
			m.failf(v, "the trigger at %d waits", second)
		}
		if fire := at(second); v.ranBy(fire, false) && !v.paused(fire) {
			span := flow.Span{Since: since, At: fire}
			if v.covered(span) && !v.dealtWith(fire) {
				m.failf(v, "%s waits", spans(span))
			}
			if v.failedIn(span) && !v.dealtWith(fire) && v.state.Blocked == 0 {
				m.failf(v, "%s waits for a failed run, unseen", spans(span))
			}
			since = fire
		}
	}
	for _, u := range v.after {
		for _, fire := range u.overLimit() {
			if !u.state.Awaits(fire.At) {
				m.failf(v, "%s is past its bounds", u.name)
			}
		}
	}
	for _, window := range v.state.AwaitingSuccess {
		m.checkResults(v, window)
	}
}

// failedIn reports whether a run of a scheduled upstream has failed in the span, while all
// upstreams have runs throughout it.
func (v *vertex) failedIn(span flow.Span) bool {
	return !slices.ContainsFunc(v.after, func(u *vertex) bool { return len(u.after) > 0 }) && !v.covered(span)
}

func (v *vertex) dealtWith(fire time.Time) bool {
	return slices.ContainsFunc(slices.Concat(v.released, v.lost), func(s flow.Span) bool { return s.Holds(fire) })
}

// checkEnd requires that the windows and what was given up tile, and that only the last one's receipts are left.
func (m *model) checkEnd(v *vertex) {
	if len(v.state.AwaitingSuccess) > 0 {
		m.failf(v, "%s is still open", spans(v.state.AwaitingSuccess...))
	}
	for second := 1; second <= last; second++ {
		if !v.dealtWith(at(second)) {
			m.failf(v, "%d is neither released nor given up", second)
		}
	}
	if len(v.state.Decided) != 1 || v.state.Blocked > 0 || len(v.state.Incomplete) > 0 {
		m.failf(v, "its state is %+v", v.state)
	}
	for _, u := range v.after {
		for _, fire := range u.receipts.Fires() {
			// A trigger that did not reach all upstreams waits for them to be rerun.
			if !slices.ContainsFunc(u.followers, func(f *vertex) bool {
				return f.state.Last.Overlaps(fire.Span()) || fire.Span().IsTrigger() && !f.ranBy(fire.At, false)
			}) {
				m.failf(v, "%s keeps %s", u.name, spans(fire.Span()))
			}
		}
	}
}
