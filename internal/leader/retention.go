package leader

import (
	"context"
	"slices"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/store"
)

// measurement says when the size of a fire's sub-tasks was first read, and when to read it next.
type measurement struct{ first, next time.Time }

// measureSubTasks adds the size of sub-tasks' results to a job's receipts. That takes a read
// of all those results, so it is done only while fires pile up, and less and less often.
func (f *followUps) measureSubTasks(ctx context.Context, name string) {
	receipts, before := f.receiptsOf(name), f.measurements[name]
	delete(f.measurements, name)
	if !receipts.Backlogged() {
		return
	}
	measurements := map[int64]measurement{}
	for _, fire := range receipts.Fires() {
		if len(fire.Queues()) == 0 {
			continue
		}
		now, id := time.Now(), fire.At.UnixMicro()
		m, known := before[id]
		if !known {
			m.first = now
		}
		if !now.Before(m.next) {
			if bytes, err := f.Store.SubTaskBytes(ctx, name, fire.At); err == nil {
				receipts.SetSubTaskBytes(fire, bytes)
			}
			m.next = time.Now().Add(max(time.Second, 10*time.Since(now), now.Sub(m.first)))
		}
		measurements[id] = m
		f.wakeAt(name, m.next)
	}
	setOrDelete(&f.measurements, name, measurements, len(measurements) > 0)
}

// firesOverLimit returns the fires of a job that are past the retention limits in this pass.
func (f *followUps) firesOverLimit(name string) []*flow.Fire {
	fires, known := f.overLimit[name]
	if !known {
		fires = f.receiptsOf(name).OverLimit(f.Now(), func(fire *flow.Fire) bool {
			return slices.ContainsFunc(f.followers[name], func(follower string) bool {
				state := f.states[follower]
				return state.AboutToRead(fire, f.receiptsOf(follower))
			})
		})
		f.overLimit[name] = fires
	}
	return fires
}

// removals returns the edits that remove the receipts that no job needs.
func (f *followUps) removals(name string, leaving []string) (edits []store.Edit) {
	j := f.jobs[name]
	// A job that is marked as followed may have a follower that has not been seen yet.
	if f.receipts[name] == nil || j != nil && (j.Corrupt != nil || j.Followed && len(f.followers[name]) == 0) {
		return nil
	}
	// A follower whose After has changed needs the receipts until it has seen what it loses.
	var followers []flow.State
	for _, follower := range slices.Concat(f.followers[name], leaving) {
		followers = append(followers, f.states[follower].State)
	}
	own := f.states[name]
	for _, fire := range f.receipts[name].Fires() {
		overLimit := slices.Contains(f.overLimit[name], fire)
		if !own.Awaits(fire.At) && !slices.ContainsFunc(followers, func(s flow.State) bool { return s.Needs(fire, overLimit) }) {
			edits = append(edits, store.RemoveFire(name, entryOf(j), fire)...)
		}
	}
	return edits
}

// leaving returns, by upstream, the jobs whose state names it although their spec no longer does.
func (f *followUps) leaving() map[string][]string {
	leaving := map[string][]string{}
	for name, state := range f.states {
		for _, upstream := range state.After {
			if j := f.jobs[name]; j == nil || !slices.Contains(j.Spec.After, upstream) {
				leaving[upstream] = append(leaving[upstream], name)
			}
		}
	}
	return leaving
}
