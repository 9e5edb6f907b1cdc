package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// beatEvery bounds how long a clock step or a renewed guard goes unnoticed.
const beatEvery = 200 * time.Millisecond

// coordinate passes news from etcd and from the clock on to the shards.
func (e *Engine) coordinate(ctx context.Context, feed *store.Feed) {
	// The beat goes through the wheel, so the watchdog covers that too.
	beat := newSignal()
	beat.raise()
	last, live := e.clock.Read(), false
	for {
		select {
		case <-ctx.Done():
			return
		case <-feed.Ready():
			update := feed.Take()
			e.absorb(update)
			if update.Live && !live {
				live = true
				close(e.live)
			}
		case <-beat:
			e.wheel.AfterFunc(beatEvery, beat.raise)
			e.beat.Store(new(time.Now()))
		}

		now := e.clock.Read()
		e.reportClock(now)
		stepped := now.Steps != last.Steps
		last = now
		if stepped {
			e.pulse.raise()
			e.chores.raise()
		}
		session := e.session.Load()
		open := session != nil && session.Guard().AllowsStart(now.Mono)
		if open {
			e.lapsed.Store(false)
		}
		if open && e.blocked.Swap(false) || stepped {
			e.sweep(false)
		}
	}
}

func (e *Engine) absorb(u store.Update) {
	left := e.absorbPeers(u)
	// A relist may hide a leader that came and went, and the campaign that it won.
	if seen := e.leader.Load().entry; u.Leader != nil {
		e.setLeader(*u.Leader)
	} else if u.Relisted && !seen.Exists() || (left || u.Relisted) && store.Vacated(seen, e.alive) {
		e.setLeader(seen)
	}

	if u.TimeRequested {
		e.pulse.raise()
	}
	if u.Pinged {
		e.pinged.raise()
	}
	if entry, changed := u.Maintenance[e.config.Node.Name]; changed {
		e.benched.Store(entry.Exists())
		e.chores.raise()
		e.sweep(false)
	}

	// A job's entry, plan and requests change as one: a resize relies on a shard
	// knowing all requests that came before it.
	requests := map[string][]store.RequestID{}
	for id := range u.Requests {
		requests[id.Job] = append(requests[id.Job], id)
	}
	edit := func(j *jobState) {
		if entry, changed := u.Jobs[j.name]; changed {
			j.entry = entry
		}
		if plan, changed := u.Plans[j.name]; changed {
			j.plan = plan
		}
		for _, id := range requests[j.name] {
			j.requests = j.requests.With(id.ID, store.DecodeRequest(id.ID, u.Requests[id]))
		}
		delete(u.Plans, j.name)
		delete(requests, j.name)
	}
	for name := range u.Jobs {
		e.editJob(name, edit)
	}
	for name := range u.Plans {
		e.editJob(name, edit)
	}
	for name := range requests {
		e.editJob(name, edit)
	}
	for id, entry := range u.Orders {
		e.editJob(id.Job, func(j *jobState) { j.setOrder(id.Index, entry) })
	}

	if u.Restored {
		e.log.Warn("etcd's revision went back, as after a restore from a backup")
		e.rewindBroadcasts()
	}
	if left || u.Relisted {
		e.sweep(true)
		return
	}
	for id := range u.Released {
		if s := e.find(id); s != nil {
			s.poke(true)
		}
	}
}

// absorbPeers reports whether a node left.
func (e *Engine) absorbPeers(u store.Update) (left bool) {
	self, connected := "", false
	if session := e.session.Load(); session != nil {
		self, connected = session.ID(), session.Guard().Holds(time.Now())
		if entry, changed := u.Nodes[self]; changed && !entry.Exists() {
			session.End()
		}
	}
	if len(u.Nodes) > 0 {
		var next *peers
		next, left = e.peers.Load().with(u.Nodes)
		e.peers.Store(next)
		e.pulse.raise()
	}
	for id, pulse := range u.Pulses {
		if id != self {
			late := !connected || !e.alive(self) || !e.alive(id)
			e.clock.Observe(id, clock.Sample{Wall: pulse.Wall, Seen: pulse.Seen, Distrusted: pulse.Distrusted, MaybeLate: late})
		}
	}
	if len(u.Nodes) > 0 || len(u.Pulses) > 0 {
		e.clock.Retain(e.peers.Load().votes)
		e.chores.raise()
	}
	return left
}

func (e *Engine) jobNames() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Keys(e.jobs))
}

func (e *Engine) find(id store.ShardID) *shard {
	e.mu.Lock()
	defer e.mu.Unlock()
	if j := e.jobs[id.Job]; j != nil {
		return j.shards[id.Index]
	}
	return nil
}

func (e *Engine) allShards() []*shard {
	e.mu.Lock()
	defer e.mu.Unlock()
	shards := make([]*shard, 0, e.unsettled.Load())
	for _, j := range e.jobs {
		for _, s := range j.shards {
			shards = append(shards, s)
		}
	}
	return shards
}

// sweep steps every shard and task. If stale is set, shards that wait read their
// record again.
func (e *Engine) sweep(stale bool) {
	for _, s := range e.allShards() {
		s.poke(stale)
	}
	for _, c := range e.tasks.calls() {
		c.steer()
	}
}

func (j *jobState) setOrder(index int, entry store.Entry) {
	if j.orders == nil {
		j.orders = map[int]*scheduler.Command{}
	}
	if j.orders[index] = new(store.DecodeOrder(entry)); !entry.Exists() {
		delete(j.orders, index)
	}
}
