package flow_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

// last is the second of the last fire, which every period divides.
const last = 36

var origin = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

func at(second int) time.Time { return origin.Add(time.Duration(second) * time.Second) }

func triggerAt(second int) time.Time { return at(second).Add(time.Microsecond) }

// model is a random graph of jobs, and a leader that acts on State.Step as internal/leader does.
type model struct {
	*testing.T
	seed uint64
	rand *rand.Rand
	jobs []*vertex
	// weight is the size of a receipt. A heavy one makes followers give up.
	weight int
	// folding is the chance that a shard folds a fire into its next run.
	folding float64
	// dismisses means that an operator dismisses some failures instead of rerunning them.
	dismisses bool
}

type vertex struct {
	name             string
	after, followers []*vertex
	pauses           jobstate.Timeline
	// period is that of a scheduled job, in seconds.
	period int
	// todo holds the runs that each shard has yet to make, in order.
	todo [][]*run
	// made is the whole truth, of which index holds what has not been cleaned up.
	made     []*run
	receipts *flow.Receipts
	state    flow.State
	// released lists its windows, and lost the windows that it gave up. open holds those
	// that have yet to be dismissed.
	released, lost, open []flow.Span
}

type run struct {
	scheduler.Receipt
	// receipts are those that are stored.
	receipts  []scheduler.Receipt
	dismissed bool
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{T: t, seed: seed, rand: rand.New(rand.NewPCG(seed, 0))}
	if m.oneIn(4) {
		m.weight = flow.MaxBytes / (4 + m.rand.IntN(30))
	}
	m.folding, m.dismisses = []float64{0.2, 0.2, 0.5}[m.rand.IntN(3)], m.oneIn(3)
	triggers := m.rand.Perm(last)[:m.rand.IntN(3)]
	for range 1 + m.rand.IntN(3) {
		m.plan(m.add(1+m.rand.IntN(6)), triggers)
	}
	for range 1 + m.rand.IntN(4) {
		earlier := m.rand.Perm(len(m.jobs))
		v := m.add(1 + m.rand.IntN(2))
		for _, i := range earlier[:1+m.rand.IntN(min(3, len(earlier)))] {
			v.after, m.jobs[i].followers = append(v.after, m.jobs[i]), append(m.jobs[i].followers, v)
		}
		if from := m.rand.IntN(last); m.oneIn(3) {
			v.pauses.Pauses = []jobstate.Pause{{From: at(from), To: at(min(from+m.rand.IntN(8), last-1))}}
		}
	}
	return m
}

func (m *model) oneIn(n int) bool { return m.rand.IntN(n) == 0 }

func (m *model) add(shards int) *vertex {
	v := &vertex{name: fmt.Sprint("job", len(m.jobs)), todo: make([][]*run, shards), receipts: &flow.Receipts{}}
	m.jobs = append(m.jobs, v)
	return v
}

// plan makes up a scheduled job's runs. Its shards fold fires, and it is resized once.
func (m *model) plan(v *vertex, triggers []int) {
	period := []int{1, 1, 2, 3, 4}[m.rand.IntN(5)]
	v.period = period
	cut := period * m.rand.IntN(last/period)
	for _, layout := range [][2]int{{0, cut}, {cut, last}} {
		shards := 1 + m.rand.IntN(len(v.todo))
		for shard := range shards {
			add := func(since, fire time.Time) {
				v.todo[shard] = append(v.todo[shard], &run{Receipt: scheduler.Receipt{Since: since, Fire: fire, Shard: shard, Shards: shards}})
			}
			for since, fire := layout[0], layout[0]+1; fire <= layout[1]; fire++ {
				if slices.Contains(triggers, fire) {
					add(triggerAt(fire), triggerAt(fire))
				}
				if fire == layout[1] || fire%period == 0 && m.rand.Float64() >= m.folding {
					add(at(since), at(fire))
					since = fire
				}
			}
		}
	}
}

// work makes one run or rerun, and reports false if all have succeeded.
func (m *model) work() bool {
	var next, failed []func()
	for _, v := range m.jobs {
		for shard, todo := range v.todo {
			// The shards of a new layout wait for those of the old.
			if len(todo) > 0 && !slices.ContainsFunc(v.todo, func(other []*run) bool {
				return len(other) > 0 && other[0].Shards != todo[0].Shards && other[0].Fire.Before(todo[0].Fire)
			}) {
				next = append(next, func() {
					m.checkNotLate(v, todo[0])
					v.todo[shard], v.made = todo[1:], append(v.made, todo[0])
					m.close(v, todo[0], m.oneIn(8))
				})
			}
		}
		for _, r := range v.made {
			if r.Failed && !r.dismissed {
				failed = append(failed, func() {
					r.dismissed = m.dismisses && m.oneIn(3)
					if !r.dismissed {
						m.rerun(v, r, m.oneIn(4))
					}
				})
			}
		}
		if len(v.open) > 0 {
			failed = append(failed, func() { v.open = v.open[1:] })
		}
	}
	if v := m.jobs[m.rand.IntN(len(m.jobs))]; len(v.made) > 0 && m.oneIn(20) {
		// An operator runs a whole fire again, however it ended.
		fire := v.made[m.rand.IntN(len(v.made))].Fire
		for _, r := range v.made {
			if r.Fire.Equal(fire) {
				m.rerun(v, r, false)
			}
		}
	}
	if len(next) == 0 || len(failed) > 0 && m.oneIn(25) {
		next = failed
	}
	if len(next) > 0 {
		next[m.rand.IntN(len(next))]()
	}
	return len(next) > 0
}

func (m *model) close(v *vertex, r *run, failed bool) {
	r.Failed, r.Result = failed, new(failover.Bytes(r.id()))
	r.receipts = append(r.receipts, r.Receipt)
	m.file(v, r.Receipt)
}

func (m *model) file(v *vertex, r scheduler.Receipt) {
	v.receipts.Put(r, 2+r.Request, m.weight, origin)
}

func (m *model) rerun(v *vertex, r *run, failed bool) {
	r.Request++
	m.close(v, r, failed)
}

func (r *run) span() flow.Span { return flow.Span{Since: r.Since, At: r.Fire} }
func (r *run) id() string      { return fmt.Sprint(r.Shard, spans(r.span())) }

// SubTasks implements flow.ProgressReader.
func (m *model) SubTasks(flow.Window) (flow.Progress, string) { return flow.Finished, "" }

// Runs implements flow.ProgressReader.
func (m *model) Runs(job string, span flow.Span) flow.Progress {
	v := m.jobs[slices.IndexFunc(m.jobs, func(v *vertex) bool { return v.name == job })]
	var u flow.Unfinished
	for _, open := range v.open {
		u.AddOpen(open)
	}
	for _, r := range v.made {
		if r.Failed && !r.dismissed {
			u.AddOpen(r.span())
		}
	}
	for _, r := range slices.Concat(v.todo...) {
		if len(v.after) > 0 {
			u.Requested = append(u.Requested, r.span())
		}
	}
	return u.Progress(span)
}

func (v *vertex) firesAt(t time.Time) bool {
	if len(v.after) == 0 {
		return t.Sub(origin)%(time.Duration(v.period)*time.Second) == 0
	}
	return !slices.ContainsFunc(v.after, func(u *vertex) bool { return !u.firesAt(t) })
}

func (v *vertex) overLimit() []*flow.Fire {
	return v.receipts.OverLimit(origin, func(fire *flow.Fire) bool {
		return slices.ContainsFunc(v.followers, func(f *vertex) bool { return f.state.AboutToRead(fire, f.receipts) })
	})
}

// lead moves each follow-up on and cleans up, and reports whether any state changed.
func (m *model) lead() (changed bool) {
	for _, v := range m.jobs {
		if len(v.after) > 0 {
			changed = m.step(v) || changed
		}
	}
	for _, v := range m.jobs {
		overLimit := v.overLimit()
		for _, fire := range v.receipts.Fires() {
			needed := func(f *vertex) bool { return f.state.Needs(fire, slices.Contains(overLimit, fire)) }
			if v.state.Awaits(fire.At) || slices.ContainsFunc(v.followers, needed) {
				continue
			}
			for _, r := range v.made {
				if r.Fire.Equal(fire.At) {
					for _, receipt := range r.receipts {
						v.receipts.Remove(r.Fire, r.Shard, receipt.Request)
					}
					r.receipts, changed = nil, true
				}
			}
		}
	}
	return changed
}

func (m *model) step(v *vertex) (changed bool) {
	in := flow.Input{Name: v.name, Own: v.receipts, Timeline: &v.pauses, Revision: 1, MaxRelease: 1 + m.rand.IntN(4), Now: origin, Reader: m}
	for _, u := range v.after {
		upstream := flow.Upstream{Name: u.name, Receipts: u.receipts, FiresAt: u.firesAt}
		if len(u.after) > 0 {
			upstream.State = &u.state
		}
		in.Upstreams, in.OverLimit = append(in.Upstreams, upstream), append(in.OverLimit, u.overLimit()...)
	}
	before, state := v.state, v.state
	state.GivenUp = nil
	for _, window := range before.GivenUp {
		v.open = append(v.open, window.Span)
	}
	decision := state.Step(in)
	v.state = decision.State
	for _, window := range decision.Release {
		m.checkRelease(v, window)
		v.released = append(v.released, window)
		for shard := range v.todo {
			v.todo[shard] = append(v.todo[shard], &run{Receipt: scheduler.Receipt{Since: window.Since, Fire: window.At, Shard: shard, Shards: len(v.todo)}})
		}
	}
	for _, window := range v.state.GivenUp {
		m.checkGivenUp(v, window.Span)
		v.lost = append(v.lost, window.Span)
	}
	return !v.state.Equal(&before)
}

// changeLeader forgets all but what is stored.
func (m *model) changeLeader() {
	for _, v := range m.jobs {
		stored, err := json.Marshal(v.state)
		require.NoError(m, err)
		v.state, v.receipts = flow.State{}, &flow.Receipts{}
		require.NoError(m, json.Unmarshal(stored, &v.state))
		for _, i := range m.rand.Perm(len(v.made)) {
			for _, receipt := range slices.Backward(v.made[i].receipts) {
				m.file(v, receipt)
			}
		}
	}
}
