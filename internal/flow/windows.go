package flow

import (
	"slices"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/timeutil"
)

// Upstream is one of the jobs that a follow-up waits for.
type Upstream struct {
	Name string
	*Receipts
	// State is set if the upstream is a follow-up itself. Its fires may then end out of order.
	State *State
	// FiresAt reports whether its schedule has a fire at a time. If it is nil, only
	// its receipts tell.
	FiresAt func(time.Time) bool
	// Paused means that it, or one of its shards, is paused.
	Paused  bool
	Created time.Time
}

// Window is a span of time that every upstream shard has covered. It gets one run of the follow-up.
type Window struct {
	Span
	// Fires are the upstreams' fires in the window.
	Fires []UpstreamFire
	// Crossing are later fires with runs that began in the window. The window waits for those runs,
	// but their results belong to the window in which they end.
	Crossing []UpstreamFire
}

// UpstreamFire is one upstream's fire.
type UpstreamFire struct {
	Job string
	*Fire
}

// Failed returns the fires in which a run that the window waits for has failed.
func (w Window) Failed() (failed []UpstreamFire) {
	for _, f := range w.Fires {
		if f.failed > 0 {
			failed = append(failed, f)
		}
	}
	for _, f := range w.Crossing {
		if f.failed > 0 && slices.ContainsFunc(f.covering(w.At), func(shard int) bool { return f.newest(shard).failed }) {
			failed = append(failed, f)
		}
	}
	return failed
}

// Succeeded reports whether no run that the window waits for has failed.
func (w Window) Succeeded() bool { return len(w.Failed()) == 0 }

// Windows returns the windows that are neither released nor given up, oldest first.
//
// A window ends at a time for which every upstream shard ran, or else where [boundaries] says. A
// time in a pause ends no window and so falls into the next one, unless that has already been
// decided.
func (s *State) Windows(upstreams []Upstream, pauses *jobstate.Timeline) []Window {
	windows, _ := s.waitingWindows(upstreams, pauses)
	return windows
}

// waitingWindows also returns where the last window ends, even if that one is left out because it
// lacks runs.
func (s *State) waitingWindows(upstreams []Upstream, pauses *jobstate.Timeline) (windows []Window, previousEnd time.Time) {
	// behind holds the scheduled fires since the last window, oldest first.
	var behind []time.Time
	// These are two because each must be asked about times in order.
	ends, wider := boundaries{upstreams: upstreams}, boundaries{upstreams: upstreams}
	for _, at := range s.waitingFires(upstreams) {
		isEnd := !slices.ContainsFunc(upstreams, func(u Upstream) bool { return !u.Fire(at).AllRan() })
		if jobstate.OffSchedule(at) {
			if isEnd {
				windows = append(windows, Window{Span: Span{at, at}, Fires: upstreamFires(upstreams, at)})
			}
			continue
		}
		i := s.Decided.search(at)
		if i > 0 && s.Decided[i-1].At.After(previousEnd) {
			behind, previousEnd = behind[:0], s.Decided[i-1].At
		}
		behind = append(behind, at)
		nextDecided := i < len(s.Decided) && s.Decided[i].Since.Equal(at)
		if _, paused := pauses.PauseAt(at); paused && !nextDecided {
			continue
		}
		// A backfill inside a wider run must not end a window, or that run's result would count twice.
		isEnd = isEnd && !wider.insideWiderRun(at)
		var crossing []UpstreamFire
		if !isEnd {
			crossing, isEnd = ends.endsWindow(previousEnd, at, nextDecided)
		}
		if !isEnd {
			continue
		}
		if window := windowEndingAt(upstreams, behind, crossing, previousEnd, pauses); window.complete(upstreams) {
			windows = append(windows, window)
		}
		behind, previousEnd = behind[:0], at
	}
	return windows, previousEnd
}

// waitingFires returns the times of the upstreams' fires that are not decided, in order.
func (s *State) waitingFires(upstreams []Upstream) (times []time.Time) {
	for _, u := range upstreams {
		for _, f := range u.fires {
			if !s.IsDecided(f.At) {
				times = append(times, f.At)
			}
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return slices.CompactFunc(times, time.Time.Equal)
}

// windowEndingAt makes the window that ends at the last of the times. It reaches back until no
// run's window crosses its start, but not past previousEnd.
func windowEndingAt(upstreams []Upstream, times []time.Time, crossing []UpstreamFire, previousEnd time.Time, pauses *jobstate.Timeline) Window {
	end := times[len(times)-1]
	window := Window{Span: Span{end, end}, Crossing: crossing}
	for _, f := range crossing {
		window.Since = earlier(window.Since, f.Span().Since)
	}
	for _, at := range slices.Backward(times) {
		_, paused := pauses.PauseAt(at)
		if reached := at.After(window.Since) || at.Equal(window.Since) && (paused || at.Equal(end)); !reached {
			break
		}
		for _, f := range upstreamFires(upstreams, at) {
			window.Since, window.Fires = earlier(window.Since, f.Span().Since), append(window.Fires, f)
		}
	}
	window.Since = timeutil.Latest(window.Since, previousEnd)
	return window
}

func upstreamFires(upstreams []Upstream, at time.Time) (fires []UpstreamFire) {
	for _, u := range upstreams {
		if f := u.Fire(at); f != nil {
			fires = append(fires, UpstreamFire{u.Name, f})
		}
	}
	return fires
}

// complete reports whether no run is missing from the middle of the window. A shard
// makes its scheduled runs in order, so only a follow-up's can be.
func (w Window) complete(upstreams []Upstream) bool {
	return !slices.ContainsFunc(upstreams, func(u Upstream) bool {
		return u.State != nil && slices.ContainsFunc(slices.Concat(w.Fires, w.Crossing), func(f UpstreamFire) bool {
			since := f.Span().Since
			return f.Job == u.Name && since.After(w.Since) && !u.Fire(since).AllRan()
		})
	})
}
