package jobstate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// FormerSchedule is a schedule that an edit has replaced. A shard that is behind still makes its runs,
// while a new schedule causes no runs in the past.
type FormerSchedule struct {
	// Timing holds the spec's timing fields.
	Timing RawSpec   `json:"timing"`
	Until  time.Time `json:"until"`
}

// A job keeps this many former schedules, within this many bytes.
const (
	maxFormer      = 16
	maxFormerBytes = 128 << 10
)

// LastEdit returns when the scheduled times last changed, or zero.
func (t *Timeline) LastEdit() time.Time {
	if len(t.Former) == 0 {
		return t.Edited
	}
	return timeutil.Latest(t.Edited, t.Former[len(t.Former)-1].Until)
}

// endSchedule returns the timeline after the spec's scheduled times have been replaced.
func (t Timeline) endSchedule(spec RawSpec, now time.Time) Timeline {
	if !now.After(t.LastEdit()) {
		return t // They were never in force.
	}
	ended := FormerSchedule{Timing: RawSpec{}, Until: now}
	for _, field := range timingFields {
		ended.Timing.set(field, spec[field])
	}
	t.Former = append(slices.Clip(t.Former), ended)
	for len(t.Former) > maxFormer || formerBytes(t.Former) > maxFormerBytes {
		oldest := t.Former[0]
		t.Former, t.Edited = t.Former[1:], timeutil.Latest(t.Edited, oldest.Until)
		if len(t.Former) == 0 || oldest.Timing.differs(t.Former[0].Timing, []string{"schedule", "timeZone"}) {
			t.Forgotten = oldest.Until
		}
	}
	return t
}

func formerBytes(former []FormerSchedule) (bytes int) {
	for _, f := range former {
		for _, value := range f.Timing {
			bytes += len(value)
		}
	}
	return bytes
}

// formerTimes is a FormerSchedule, parsed.
type formerTimes struct {
	timing window.Timing
	times  *schedule.Schedule
	until  time.Time
	// declared and exclude are as they were then, while times also obeys the present bounds.
	declared *schedule.Schedule
	exclude  []string
}

func (r *Parsed) parseFormer() error {
	for _, f := range r.Former {
		var spec job.Spec
		stored, _ := json.Marshal(f.Timing) // It was JSON a moment ago.
		err := json.Unmarshal(stored, &spec)
		declared, timesErr := spec.FireTimes()
		var times *schedule.Schedule
		if err = cmp.Or(err, timesErr); err == nil {
			// An edit that excludes a missed date, or ends the job before it, is meant for that date.
			times, err = declared.Within(schedule.Bounds{End: r.Spec.End, Exclude: r.Spec.Exclude})
		}
		if err != nil {
			return fmt.Errorf("a former schedule: %w", err)
		}
		timing := window.Timing{Schedule: spec.Schedule, TimeZone: spec.TimeZone}
		r.former = append(r.former, formerTimes{timing, times, f.Until, declared, spec.Exclude})
	}
	return nil
}

// FirstTimes returns the oldest schedule that is kept.
func (r *Parsed) FirstTimes() *schedule.Schedule {
	if len(r.former) > 0 {
		return r.former[0].times
	}
	return r.times
}

// next returns the first scheduled time after t of the schedule that was then in force, or zero.
func (r *Parsed) next(t time.Time) time.Time {
	for _, f := range r.former {
		if !t.Before(f.until) {
			continue
		}
		if fire := f.times.Next(t); !fire.IsZero() && !fire.After(f.until) {
			return fire
		}
		t = f.until
	}
	return r.times.Next(t)
}

// Previous returns the last scheduled time up to t of the schedule that was then in force, or zero.
func (r *Parsed) Previous(t time.Time) time.Time {
	times := r.times
	for _, f := range slices.Backward(r.former) {
		if fire := times.Latest(t); fire.After(f.until) {
			return fire
		}
		times, t = f.times, timeutil.Earliest(t, f.until)
	}
	return times.Latest(t)
}

// CountBetween returns the number of scheduled times in (after, through] of the schedules then in force.
func (r *Parsed) CountBetween(after, through time.Time) (n int) {
	for _, f := range r.former {
		if after.Before(f.until) {
			n, after = n+f.times.Count(after, timeutil.Earliest(through, f.until)), f.until
		}
	}
	return n + r.times.Count(after, through)
}

// Timing returns the present schedule, without its bounds.
func (r *Parsed) Timing() window.Timing {
	return window.Timing{Schedule: r.Spec.Schedule, TimeZone: r.Spec.TimeZone}
}

// TimingAt returns the schedule that was in force at a time, without its bounds.
func (r *Parsed) TimingAt(t time.Time) window.Timing {
	for _, f := range r.former {
		if !t.After(f.until) {
			return f.timing
		}
	}
	return r.Timing()
}

// PeriodStart returns where the window of a rerun or a backfill of a time begins, unless
// an earlier run had another.
func (r *Parsed) PeriodStart(at time.Time) time.Time {
	if before := r.times.Latest(at.Add(-1)); !before.IsZero() && r.times.Latest(at).Equal(at) {
		return before.UTC()
	}
	return r.Beginning(at)
}

// FormerWindows returns, for window.AsBefore, the windows that the former schedules
// gave to the times between from and to.
func (r *Parsed) FormerWindows(from, to time.Time) (known []window.Range) {
	if r.Forgotten.After(r.Created) {
		known = append(known, window.Unknown(time.Time{}, r.Forgotten))
	}
	differs := func(f formerTimes) bool { return f.timing != r.Timing() || !slices.Equal(f.exclude, r.Spec.Exclude) }
	if !slices.ContainsFunc(r.former, differs) {
		return known
	}
	began := r.Created
	for _, f := range r.former {
		switch {
		case f.timing.HasPeriods():
			// It reaches back to the beginning, since a backfill could have used it for any past time.
			known = append(known, f.afterExcluded(from, timeutil.Earliest(to, f.until))...)
			known = append(known, f.timing.Periods(from, timeutil.Earliest(to, f.until))...)
		case f.timing.Schedule != "@manual" && f.timing.Schedule != r.Spec.Schedule:
			// The windows of a follow-up or a delay cannot be worked out again.
			known = append(known, window.Unknown(began, f.until))
		}
		began = f.until
	}
	return known
}

// afterExcluded returns the windows that end between from and to, and reach back over an excluded date.
func (f formerTimes) afterExcluded(from, to time.Time) (windows []window.Range) {
	for _, date := range f.exclude {
		day, _ := time.ParseInLocation(time.DateOnly, date, f.declared.Location()) // The schedule has parsed it.
		// Some dates have no midnight.
		at := f.declared.Next(day.Add(12 * time.Hour))
		if at.Before(from) || at.After(to) {
			continue
		}
		if since := f.declared.Latest(at.Add(-1)); !since.IsZero() {
			windows = append(windows, window.Single(window.Window{Since: since, At: at}, f.timing))
		}
	}
	return windows
}

// Irregular reports whether a scheduled window must be remembered because it is not exactly one period of
// the schedule. That is for backfills, so it is never so for a schedule without periods.
func (r *Parsed) Irregular(w window.Window) bool {
	timing := r.TimingAt(w.At)
	if r.Spec.Broadcast || !timing.HasPeriods() {
		return false
	}
	// A first run can cover one period that begins on an excluded date, where a backfill would reach further back.
	before := r.Previous(w.At.Add(-Resolution))
	return window.Single(w, timing).Timing != timing || !before.IsZero() && before.Before(w.Since)
}
