package node

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/health"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/shard"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
	"github.com/rota/rota/wheel"
)

// tickInterval bounds how long a clock step or a renewed lease goes unnoticed.
const tickInterval = 200 * time.Millisecond

// watcher passes news from etcd and from the clock on to the shards and the member.
type watcher struct {
	host     *host.Host
	cache    *store.Cache
	shards   *shard.Set
	problems *health.List
	leaseTTL time.Duration

	peers  atomic.Pointer[peers]
	leader atomic.Pointer[leaderKey]
	// lastTick is when the loop last showed that it and the timers work.
	lastTick atomic.Pointer[time.Time]
	// lossReported means that the present loss of the lease has been logged.
	lossReported atomic.Bool

	// live is closed once the watch delivers without delay.
	live chan struct{}
	// These are raised when the registration may be out of date, when a sample of the
	// node's clock is wanted, and when `rota doctor` asks for a report.
	changed, sampleWanted, pinged host.Signal
}

// leaderKey is the leader's entry as last seen.
type leaderKey struct {
	entry store.Entry
	// replaced ends when a newer leaderKey has been stored.
	replaced context.Context
	replace  context.CancelFunc
}

func newWatcher(h *host.Host, cache *store.Cache, shards *shard.Set, problems *health.List, leaseTTL time.Duration) *watcher {
	w := &watcher{
		host: h, cache: cache, shards: shards, problems: problems, leaseTTL: leaseTTL,
		live: make(chan struct{}), changed: host.NewSignal(), sampleWanted: host.NewSignal(), pinged: host.NewSignal(),
	}
	w.peers.Store(&peers{})
	w.setLeader(store.Entry{})
	return w
}

func (w *watcher) run(ctx context.Context) {
	feed := w.cache.Subscribe()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { w.cache.Run(ctx) })

	// The tick comes from the timing wheel, so that responsive covers that too.
	var timer wheel.Timer
	tick, setLive := host.NewSignal(), sync.OnceFunc(func() { close(w.live) })
	tick.Raise()
	for steps := w.host.Clock.Read().Steps; ; {
		select {
		case <-ctx.Done():
			return
		case <-feed.Ready():
			update := feed.Take()
			w.apply(update)
			if update.Live {
				setLive()
			}
		case <-tick:
			w.host.SetTimer(&timer, time.Now().Add(tickInterval), tick.Raise)
			w.showLife()
		}
		now := w.host.Clock.Read()
		w.reportClock(now)
		if now.Steps != steps {
			steps = now.Steps
			w.sampleWanted.Raise()
			w.changed.Raise()
			w.shards.StepAll()
		}
		if session := w.host.Permit().Session; session != nil && session.Guard().AllowsStart(now.Mono) {
			w.lossReported.Store(false)
			w.shards.Unblock()
		}
	}
}

func (w *watcher) showLife() { w.lastTick.Store(new(time.Now())) }

// responsive is the watchdog: a node that cannot schedule lets its lease run out.
func (w *watcher) responsive() bool { return time.Since(*w.lastTick.Load()) < w.leaseTTL }

// leaseLost cancels the node's runs when its lease may have expired, or its session has ended.
func (w *watcher) leaseLost(session *store.Session) {
	w.host.Go(w.shards.StepAll) // The caller's goroutine keeps the lease alive, and must not wait.
	if !w.lossReported.Swap(true) {
		w.host.Log.Warn("the lease may have expired; cancelling all runs", zap.String("lease", session.ID()))
		w.host.Emit(job.Event{Kind: job.LeaseLost, At: time.Now()})
	}
}

func (w *watcher) apply(u store.Update) {
	nodeLeft := w.applyPeers(u)
	// Listing the keys again may hide a leader that came and went, and so a campaign that failed.
	if seen := w.leader.Load().entry; u.Leader != nil {
		w.setLeader(*u.Leader)
	} else if u.Relisted && !seen.Exists() || (nodeLeft || u.Relisted) && store.Vacated(seen, w.peers.Load().alive) {
		w.setLeader(seen)
	}
	if u.TimeRequested {
		w.sampleWanted.Raise()
	}
	if u.ReportRequested {
		w.pinged.Raise()
	}
	if entry, changed := u.Maintenance[w.host.Name]; changed {
		w.host.Publish(func(p *host.Permit) { p.Drained = entry.Exists() })
		w.changed.Raise()
		w.shards.StepAll()
	}
	if u.Restored {
		w.host.Log.Warn("etcd's revision went back, as after a restore from a backup")
	}
	w.shards.Apply(u, nodeLeft)
}

// applyPeers takes in the nodes and their clocks, and reports whether a node left.
func (w *watcher) applyPeers(u store.Update) (nodeLeft bool) {
	permit, self := w.host.Permit(), ""
	connected := permit.Connected()
	if permit.Session != nil {
		self = permit.Session.ID()
		if entry, changed := u.Nodes[self]; changed && !entry.Exists() {
			permit.Session.End()
		}
	}
	peers := w.peers.Load()
	if len(u.Nodes) > 0 {
		peers, nodeLeft = peers.with(u.Nodes)
		w.peers.Store(peers)
		w.host.Publish(func(p *host.Permit) { p.Alive = peers.alive })
		w.sampleWanted.Raise()
	}
	for id, sample := range u.ClockSamples {
		if id != self {
			late := !connected || !peers.alive(self) || !peers.alive(id)
			w.host.Clock.Observe(id, clock.Sample{Wall: sample.Wall, Seen: sample.Seen, Distrusted: sample.Distrusted, MaybeLate: late})
		}
	}
	if len(u.Nodes) > 0 || len(u.ClockSamples) > 0 {
		w.host.Clock.Retain(peers.clockCounts)
		w.changed.Raise()
	}
	return nodeLeft
}

func (w *watcher) setLeader(entry store.Entry) {
	next := &leaderKey{entry: entry}
	next.replaced, next.replace = context.WithCancel(context.Background())
	if before := w.leader.Swap(next); before != nil {
		before.replace()
	}
}
