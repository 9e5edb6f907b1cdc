package store

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rota/rota/internal/quota"
)

// WaitingForSpace is the activity that a Reporter hears of while writes are held back.
const WaitingForSpace = "wait for space in etcd"

// throttle applies a quota.Throttle to a node's lanes. A guest has none, as its writes are admitted.
type throttle struct {
	// turn is held to look and to wait, so that the delays of all lanes add up.
	turn sync.Mutex

	mu     sync.Mutex
	policy *quota.Throttle
	// held are the writes that wait for room, off the lanes.
	held []*write
}

// essential reports whether the change is made however full etcd is. Nodes must be able to
// join, lead and leave, or none could compact, and removals make room.
func (c *change) essential() bool {
	return c.released != nil || slices.ContainsFunc(c.guards, func(g guard) bool { return g.key == leaderKey }) ||
		!slices.ContainsFunc(c.ops, func(o op) bool { return o.kind == put })
}

// pace returns once the writes that it also returns may be made. It holds the others back,
// and queues them again when there is room. landed must follow for what it has spent.
func (s *Session) pace(writes []*write) (allowed []*write, spent int64) {
	t := &s.throttle
	var bytes int64
	for _, w := range writes {
		if !s.config.guest && !w.change.essential() {
			bytes += w.space.Added
		}
	}
	if bytes == 0 {
		return writes, 0
	}
	t.turn.Lock()
	defer t.turn.Unlock()
	t.mu.Lock()
	if t.policy == nil {
		t.policy = new(quota.NewThrottle(s.config.Quota))
	}
	due := t.policy.Due(bytes) && len(t.held) == 0
	t.mu.Unlock()
	if due {
		_, _ = s.lookAtSpace(100 * time.Millisecond) // A frozen member must not hold writes up.
	}

	t.mu.Lock()
	for _, w := range writes {
		switch {
		case w.change.essential():
			allowed = append(allowed, w)
		case t.policy.Fits(spent + w.space.Added):
			allowed, spent = append(allowed, w), spent+w.space.Added
		default:
			if len(t.held) == 0 {
				s.wg.Go(s.awaitRoom)
			}
			t.held = append(t.held, w)
		}
	}
	delay := t.policy.Spend(spent)
	t.mu.Unlock()
	if delay > 0 {
		sleep(s.ctx, delay)
	}
	return allowed, spent
}

func (t *throttle) landed(spent, revision int64) {
	if spent > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.policy.Landed(time.Now(), spent, revision)
	}
}

// lookAtSpace leaves the last reading standing if there is no answer in time.
func (s *Session) lookAtSpace(patience time.Duration) (Space, error) {
	t := &s.throttle
	t.mu.Lock()
	look := t.policy.Look(time.Now())
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	space, err := s.store.Space(ctx, s.config.Quota)
	if err != nil {
		return space, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if space.Estimated {
		t.policy.SawEstimate(space.Space, space.Record.Revision)
	} else {
		t.policy.Saw(look, space.Space)
	}
	return space, nil
}

// awaitRoom runs while writes are held back, and queues each again once it fits.
func (s *Session) awaitRoom() {
	t := &s.throttle
	defer s.store.report(WaitingForSpace, nil)
	for began := time.Now(); sleep(s.ctx, 250*time.Millisecond); {
		space, err := s.lookAtSpace(5 * time.Second)
		t.mu.Lock()
		var bytes int64
		t.held = slices.DeleteFunc(t.held, func(w *write) bool {
			if !t.policy.Fits(bytes + w.space.Added) {
				return false
			}
			bytes += w.space.Added
			s.writes.push(0, w)
			return true
		})
		done := len(t.held) == 0
		t.mu.Unlock()
		if done {
			return
		}
		if err == nil && time.Since(began) > complainAfter {
			s.store.report(WaitingForSpace, fmt.Errorf("etcd has too little of its %d MiB left, so runs wait; compact it, delete failed tasks or raise its quota",
				space.Quota>>20))
		}
	}
}
