package jobstate

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
)

// RawSpec is a job.Spec as JSON, field by field. The leader may be an older
// build than the nodes that declare a job, so it carries fields it cannot read.
type RawSpec map[string]json.RawMessage

var (
	// timingFields decide the scheduled times. A change to them causes no runs in the past.
	timingFields = []string{"schedule", "timeZone", "start", "end", "exclude", "after"}
	// layoutFields decide how work is divided. They change only by a resize, so
	// that all runs of one scheduled time divide it the same way.
	layoutFields = []string{"shards", "shardParams"}
)

// Equal reports whether two specs are stored the same.
func (s RawSpec) Equal(other RawSpec) bool {
	return maps.EqualFunc(s, other, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
}

func (s RawSpec) differs(other RawSpec, fields []string) bool {
	return slices.ContainsFunc(fields, func(f string) bool { return !bytes.Equal(s[f], other[f]) })
}

// set stores a field. An absent or null value removes it.
func (s RawSpec) set(field string, value json.RawMessage) {
	if value == nil || string(value) == "null" {
		delete(s, field)
		return
	}
	s[field] = value
}

// Record is the durable state of a job. Its transitions return a changed copy. The
// leader and operators write it by compare-and-swap, and every write to one of
// its shards compares its revision.
type Record struct {
	// Spec is in force.
	Spec RawSpec `json:"spec"`
	// Declared is what the code says, where that is not Spec.
	Declared RawSpec `json:"declared,omitempty"`
	// Override holds the fields that an operator has set.
	Override RawSpec `json:"override,omitempty"`
	Timeline
}

// Timeline holds the job's edits, pauses and resizes, as far as its shards need them.
type Timeline struct {
	// Generation counts layouts, from 1. Each has its own shard records.
	Generation int64 `json:"generation"`
	// Created is the time after which the job's scheduled times get runs.
	Created time.Time `json:"created"`
	// Since is where this generation's windows begin. Zero until a job that
	// has run is resized.
	Since time.Time `json:"since,omitzero"`
	// FirstSince is where the first window begins, if the job was resized before any run.
	// Scheduled times may have been skipped or paused by then.
	FirstSince time.Time `json:"firstSince,omitzero"`
	// Former holds the latest schedules before the present one, oldest first.
	Former []FormerSchedule `json:"former,omitempty"`
	// Edited is the time up to which the schedules and pauses are no longer kept. Scheduled times that
	// were missed before it get no run of their own.
	Edited time.Time `json:"edited,omitzero"`
	// Forgotten is the time up to which the job had scheduled times that it no longer knows.
	Forgotten time.Time `json:"forgotten,omitzero"`
	// Backfilled is the latest time that was run on request before a shard had reached it.
	Backfilled time.Time `json:"backfilled,omitzero"`
	// Pauses holds the latest pauses in order. Only the last can be open.
	Pauses []Pause `json:"pauses,omitempty"`
	// ShardPauses holds the latest pauses of single shards.
	ShardPauses []Pause `json:"shardPauses,omitempty"`
	// Followed means that another job names this one in After.
	Followed bool `json:"followed,omitempty"`
	// Zone is the time zone of a follow-up's upstreams, unless it names its own.
	Zone string `json:"zone,omitempty"`
	// Resizing is set from the start of a resize to its end.
	Resizing bool `json:"resizing,omitempty"`
	// ResizeBegan is when Resizing was set. Format 1 left it out.
	ResizeBegan time.Time `json:"resizeBegan,omitzero"`
	// ResizeHeld means that the resize is postponed, because a shard's run cannot be expected to end soon.
	ResizeHeld bool `json:"resizeHeld,omitempty"`
	// Cut is the last scheduled time of this generation, once a resize has fixed it.
	Cut time.Time `json:"cut,omitzero"`
	// Deleting asks owners to let go, so that the job can be removed.
	Deleting bool `json:"deleting,omitempty"`
	// Disputed means that the nodes declare different specs, so Spec stays.
	Disputed bool `json:"disputed,omitempty"`
}

// NewTimeline returns the timeline of a job that is first declared now.
func NewTimeline(paused bool, now time.Time) Timeline {
	t := Timeline{Generation: 1, Created: now}
	if paused {
		// From the epoch, so that it also covers an @at time that has passed.
		t.Pauses = []Pause{{From: Epoch}}
	}
	return t
}

// Code returns the spec that the nodes last agreed on.
func (j Record) Code() RawSpec {
	if j.Declared != nil {
		return j.Declared
	}
	return j.Spec
}

// Wanted returns the spec that is in force once any resize has ended.
func (j Record) Wanted() RawSpec {
	spec := RawSpec{}
	maps.Copy(spec, j.Code())
	for field, value := range j.Override {
		spec.set(field, value)
	}
	return spec
}

// Declare takes the spec that all declaring nodes now agree on.
func (j Record) Declare(spec RawSpec, now time.Time) Record {
	j.Declared, j.Disputed = spec, false
	return j.converge(now)
}

// WithOverride replaces the operator's fields.
func (j Record) WithOverride(override RawSpec, now time.Time) Record {
	j.Override = override
	return j.converge(now)
}

// converge puts the wanted spec in force, but for its layout or a change between
// Schedule and After, which start a resize.
func (j Record) converge(now time.Time) Record {
	spec := j.Wanted()
	handsOver := j.handsOver(spec)
	if handsOver {
		for _, field := range timingFields {
			spec.set(field, j.Spec[field])
		}
	} else if spec.differs(j.Spec, timingFields) {
		j.Timeline = j.endSchedule(j.Spec, now)
	}
	if handsOver || spec.differs(j.Spec, layoutFields) {
		j.Resizing, j.ResizeBegan = true, timeutil.OrElse(j.ResizeBegan, now)
		for _, field := range layoutFields {
			spec.set(field, j.Spec[field])
		}
	} else {
		j.endResize() // It is called off, if there was one.
	}
	return j.enforce(spec)
}

func (j Record) enforce(spec RawSpec) Record {
	j.Declared, j.Spec = j.Code(), spec
	if j.Declared.Equal(spec) {
		j.Declared = nil
	}
	return j
}

// Layout is how one generation divided a job's work.
type Layout struct {
	Shards      int      `json:"shards"`
	ShardParams []string `json:"shardParams,omitempty"`
	Generation  int64    `json:"generation"`
}

// FormerLayout is what a rerun needs of a generation that has ended.
type FormerLayout struct {
	Layout
	// Its scheduled times lie in (Since, Until], and Ended is when the resize replaced it.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Ended time.Time `json:"noted"`
}

// Inputs returns what the layout gives to one shard's runs.
func (l Layout) Inputs(shard int) window.Inputs {
	inputs := window.Inputs{Shards: l.Shards}
	if shard < len(l.ShardParams) {
		inputs.ShardParam = l.ShardParams[shard]
	}
	return inputs
}
