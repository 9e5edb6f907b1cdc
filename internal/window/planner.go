package window

import (
	"encoding/json"
	"time"
)

// Planner builds a Plan. Shards with the same windows share a part, so a plan for
// thousands of shards that failed together stays small.
type Planner struct {
	parts []Part
	// places finds a part by its JSON, without its shards.
	places map[string]int
	bytes  int
}

// Add adds one shard's windows.
func (p *Planner) Add(generation int64, shard int, inputs Inputs, ranges Ranges) {
	if len(ranges) == 0 {
		return
	}
	part := Part{Generation: generation, Inputs: inputs, Ranges: ranges}
	key, _ := json.Marshal(part) // It holds nothing that can fail to marshal.
	cursor, known := p.places[string(key)]
	if !known {
		if p.places == nil {
			p.places = map[string]int{}
		}
		cursor, p.parts = len(p.parts), append(p.parts, part)
		p.places[string(key)], p.bytes = cursor, p.bytes+len(key)
	}
	p.parts[cursor].Shards, p.bytes = append(p.parts[cursor].Shards, shard), p.bytes+len("9999,")
}

// Bytes returns about how large the plan is as JSON.
func (p *Planner) Bytes() int { return p.bytes }

// Plan returns the plan for a job that now has so many shards, or nil if it is empty.
func (p *Planner) Plan(shards int) *Plan {
	plan := &Plan{Shards: shards, Parts: p.parts}
	if !plan.Index() {
		return nil
	}
	return plan
}

// AsBefore adjusts the windows that are wanted so that each ID keeps the window that it
// had. known holds those earlier windows, and Unknown ranges where they are forgotten;
// the first that says anything of a time counts.
//
// A window is replaced by the earlier one for its time if that covers it, or if
// mayShrink is set. Otherwise it stays, and is qualified.
func AsBefore(wanted Ranges, known []Range, mayShrink bool) (_ Ranges, changed bool) {
	var decided Ranges
	for _, k := range known {
		if k.Qualified && !k.Joined {
			continue // Those runs had other IDs.
		}
		var picked Ranges
		picked, wanted = wanted.Split(k.Since.Add(1), k.Until)
		for _, r := range picked {
			if k.Qualified || r.Timing == k.Timing && r.Timing != (Timing{}) {
				r.Qualified, changed = k.Qualified, changed || k.Qualified
				decided = decided.With(r)
				continue
			}
			for n := range r.Count() {
				single := r.Slice(n, n+1)
				switch before := k.Window(k.endedBy(single.Until.Add(-1))); {
				case !before.At.Equal(single.Until):
					wanted = wanted.With(single) // No run ended at this time.
				case before.Since.Equal(single.Since):
					decided = decided.With(single)
				case mayShrink || before.Since.Before(single.Since):
					decided, changed = decided.With(Single(before, k.Timing)), true
				default:
					single.Qualified = true
					decided, changed = decided.With(single), true
				}
			}
		}
	}
	for _, r := range wanted {
		decided = decided.With(r)
	}
	return decided, changed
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
