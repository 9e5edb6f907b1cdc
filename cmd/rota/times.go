package main

import (
	"cmp"
	"time"

	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/job"
)

const timesHelp = `A time is RFC 3339, "2027-01-02 02:00", 02:00 (the most recent one) or a date
(that whole day). Without an offset it is read in the job's zone.`

// zoneOf returns the zone of a job's scheduled times, which its schedule may name. A corrupt job
// has UTC.
func zoneOf(spec *job.Spec) *time.Location {
	times, err := job.Spec{Schedule: cmp.Or(spec.Schedule, "@manual"), TimeZone: spec.TimeZone}.FireTimes()
	if err != nil {
		return time.UTC
	}
	return times.Location()
}

// zone returns the zone of the operation's job, or UTC if it has none.
func (o *operation) zone() (*time.Location, error) {
	if o.name == "" {
		return time.UTC, nil
	}
	status, err := o.job()
	if err != nil {
		return nil, err
	}
	return zoneOf(&status.Spec), nil
}

// span reads a time in the job's zone. It asks etcd for that only if the time has no offset.
func (o *operation) span(t *typed.Time, direction typed.Direction, from time.Time) (_ typed.Span, err error) {
	zone := time.UTC
	if t.NeedsZone() {
		if zone, err = o.zone(); err != nil {
			return typed.Span{}, err
		}
	}
	return o.spanIn(zone, t, direction, from)
}

// spanIn reads a time in a zone, and says so if that was assumed.
func (o *operation) spanIn(zone *time.Location, t *typed.Time, direction typed.Direction, from time.Time) (typed.Span, error) {
	span, err := t.Span(zone, direction, from)
	switch {
	case err != nil:
		return span, exitError{exitUsage, err}
	case t.NeedsZone() && span.First.Equal(span.Last):
		o.notef("Assuming that %s is in %s: %s.", t, zone, display.Time(span.First, zone))
	case t.NeedsZone():
		o.notef("Assuming that %s means that whole day in %s.", t, zone)
	}
	return span, nil
}

// between reads --from and --to. If --to has no date, it means the first such time after --from.
func (o *operation) between(from, to *typed.Time) (typed.Span, error) {
	start, err := o.span(from, typed.Latest, o.client.Now())
	if err != nil {
		return start, err
	}
	direction, base := typed.Latest, o.client.Now()
	if from.Given() {
		direction, base = typed.Coming, start.First
	}
	end, err := o.span(to, direction, base)
	if err == nil && to.Given() && end.Last.Before(start.First) {
		err = usagef(o.cmd, "--to %s is before --from %s", to, from)
	}
	return typed.Span{First: start.First, Last: end.Last}, err
}

// endOrNow returns a span's end, or the present if that lies in it.
func (o *operation) endOrNow(span typed.Span) time.Time {
	if now := o.client.Now(); span.First.Before(now) && span.Last.After(now) {
		return now
	}
	return span.Last
}
