package store

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/registry"
)

// WaitingForSpace is the activity that a Reporter is told of while writes are held back.
const WaitingForSpace = "wait for space in etcd"

// throttle applies a quota.Throttle to a node's writes. It is its session's registry.Meter.
type throttle struct {
	*meter
	session *Session
	// quota is the configured one, or 0.
	quota int64
	// turn is held to read etcd's size and to delay a batch, so that the delays of all lanes add up.
	turn chan struct{}

	mu     sync.Mutex
	policy quota.Throttle
	// slowed counts the lanes that hold turn or wait for it. No other lane passes them.
	slowed int
	// held are the writes that wait for room, off the lanes.
	held []*registry.Prepared
}

func newThrottle(s *Session, configured int64) *throttle {
	return &throttle{meter: &s.store.meter, session: s, quota: configured, turn: make(chan struct{}, 1), policy: quota.NewThrottle(configured)}
}

// Cost does not pace what must be written however full etcd is. Nodes must be able to
// join, lead and hand over, or none could compact, and deletes make room.
func (t *throttle) Cost(c *registry.Change) registry.Cost {
	cost := t.meter.Cost(c)
	essential := c.Signal != nil ||
		slices.ContainsFunc(c.If, func(c registry.Condition) bool { return c.Key == registry.LeaderKey }) ||
		!slices.ContainsFunc(c.Then, func(o registry.Op) bool { return o.Kind == registry.OpPut })
	if !essential {
		cost.Paced = cost.Added
	}
	return cost
}

// Pace takes one lock, and looks at no write, while etcd has room.
func (t *throttle) Pace(batch []registry.Prepared, paced int64) (allowed int, spent int64) {
	t.mu.Lock()
	if t.slowed == 0 && t.policy.TrySpend(paced) {
		t.mu.Unlock()
		return len(batch), paced
	}
	t.slowed++
	t.mu.Unlock()

	t.turn <- struct{}{}
	t.mu.Lock()
	due := t.policy.Due(paced) && len(t.held) == 0
	t.mu.Unlock()
	if due {
		_, _ = t.readSpace(100 * time.Millisecond) // A frozen member must not hold writes up.
	}
	allowed, spent, delay := t.holdWhatDoesNotFit(batch)
	if delay > 0 {
		sleep(t.session.Context(), delay)
	}
	<-t.turn

	t.mu.Lock()
	defer t.mu.Unlock()
	t.slowed--
	return allowed, spent
}

func (t *throttle) holdWhatDoesNotFit(batch []registry.Prepared) (allowed int, spent int64, delay time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range batch {
		if w.Cost.Paced == 0 || t.policy.Fits(spent+w.Cost.Paced) {
			batch[allowed] = w
			allowed, spent = allowed+1, spent+w.Cost.Paced
			continue
		}
		if len(t.held) == 0 {
			t.session.Go(t.awaitRoom)
		}
		t.held = append(t.held, new(w))
	}
	return allowed, spent, t.policy.Spend(spent)
}

func (t *throttle) Finished(spent, added, revision int64) {
	t.meter.Finished(spent, added, revision)
	if spent > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.policy.Landed(time.Now(), spent)
	}
}

// readSpace keeps the last reading if etcd does not answer in time.
func (t *throttle) readSpace(timeout time.Duration) (Space, error) {
	t.mu.Lock()
	start := t.policy.StartReading(time.Now())
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(t.session.Context(), timeout)
	defer cancel()
	space, err := t.session.store.Space(ctx, t.quota)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.policy.Observe(start, space.Space)
	}
	return space, err
}

// awaitRoom runs while writes are held back, and submits each again once it fits.
func (t *throttle) awaitRoom() {
	conn := t.session.store.conn
	defer conn.Report(WaitingForSpace, nil)
	for began := time.Now(); sleep(t.session.Context(), 250*time.Millisecond); {
		space, err := t.readSpace(5 * time.Second)
		if t.submitWhatFits() {
			return
		}
		if err == nil && time.Since(began) > time.Second {
			conn.Report(WaitingForSpace, fmt.Errorf(
				"etcd has too little of its %d MiB left, so runs wait; compact it, delete failed tasks or raise its quota", space.Quota>>20))
		}
	}
}

func (t *throttle) submitWhatFits() (all bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var bytes int64
	t.held = slices.DeleteFunc(t.held, func(w *registry.Prepared) bool {
		if !t.policy.Fits(bytes + w.Cost.Paced) {
			return false
		}
		bytes += w.Cost.Paced
		t.session.Submit(w)
		return true
	})
	return len(t.held) == 0
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
