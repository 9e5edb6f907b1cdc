package scheduler

import (
	"encoding/json"
	"strconv"
	"time"
)

// AppendJSON appends what json.Marshal makes of the record. The record after a plain success is written
// for every run, and this encodes it in a fraction of the time.
func (r *Record) AppendJSON(data []byte) []byte {
	unusual := r.Pending != (Pending{Next: r.Next, Folded: r.Folded, ExemptFromCatchUp: r.ExemptFromCatchUp}) || r.Last != (Attempt{}) || !r.RecentUntil.IsZero()
	if unusual || !plain(r.Owner) || !plain(string(r.State)) || !plain(string(r.Recent)) {
		whole, _ := json.Marshal(new(*r)) // A copy, so that r need not be on the heap.
		return append(data, whole...)
	}
	o := object{data, len(data)}
	o.text("owner", r.Owner)
	o.number("token", r.Token)
	o.text("state", string(r.State))
	o.time("since", r.Since)
	o.flag("fresh", r.Fresh)
	o.time("after", r.After)
	o.time("next", r.Next)
	o.number("folded", int64(r.Folded))
	o.flag("owed", r.ExemptFromCatchUp)
	o.text("tally", string(r.Recent))
	o.time("unsaved", r.Unsaved)
	if r.Served != (Cursor{}) {
		o.data = strconv.AppendInt(append(o.name("served"), `{"revision":`...), r.Served.Revision, 10)
		o.data = strconv.AppendInt(append(o.data, `,"id":`...), r.Served.ID, 10)
		o.data = append(strconv.AppendInt(append(o.data, `,"runs":`...), int64(r.Served.Runs), 10), '}')
	}
	o.number("obeyed", r.LastCommand)
	o.number("successes", int64(r.Successes))
	o.number("errands", int64(r.RequestedSuccesses))
	o.number("mends", int64(r.Fixes))
	o.number("failures", int64(r.Failures))
	o.number("skips", int64(r.Skips))
	o.number("superseded", int64(r.Superseded))
	o.flag("supersedes", r.Supersedes)
	if len(o.data) == o.start {
		o.data = append(o.data, '{')
	}
	return append(o.data, '}')
}

// object appends the fields that are not zero.
type object struct {
	data  []byte
	start int
}

func (o *object) name(name string) []byte {
	before := byte(',')
	if len(o.data) == o.start {
		before = '{'
	}
	return append(append(append(o.data, before, '"'), name...), '"', ':')
}

func (o *object) text(name, value string) {
	if value != "" {
		o.data = append(append(append(o.name(name), '"'), value...), '"')
	}
}

func (o *object) number(name string, value int64) {
	if value != 0 {
		o.data = strconv.AppendInt(o.name(name), value, 10)
	}
}

func (o *object) flag(name string, value bool) {
	if value {
		o.data = append(o.name(name), "true"...)
	}
}

func (o *object) time(name string, value time.Time) {
	if !value.IsZero() {
		o.data = append(value.AppendFormat(append(o.name(name), '"'), time.RFC3339Nano), '"')
	}
}

// plain reports whether text needs no escape in JSON.
func plain(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return false
		}
	}
	return true
}
