// Package clock reads a node's wall clock, and judges it against its peers'.
//
// Every clock is held as its offset from this process's monotonic clock. That
// makes a step visible at the very reading that follows it, and lets an old
// reading of a peer stand for that peer's time now.
package clock

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Alarm is the skew that is reported.
	Alarm = time.Second
	// Limit is the skew past which two clocks disagree.
	Limit = 10 * time.Second
	// step is the least change that makes timers worth setting again.
	step = 20 * time.Millisecond
)

// Clock is safe for concurrent use.
type Clock struct {
	wall    func() time.Time
	start   time.Time
	verdict atomic.Pointer[verdict]

	mu    sync.Mutex
	peers map[string]time.Duration
}

type verdict struct {
	// offset is the one that was judged, and steady the last one that was trusted
	// or, while there is none to trust, the best guess at the right one.
	offset, steady time.Duration
	trusted        bool
	steps          int
}

// Reading is the time at one instant.
type Reading struct {
	// Wall is in UTC with no monotonic reading. If the clock is not Trusted, it is
	// the peers' time, so that nothing stored is far off.
	Wall time.Time
	// Own is what the node's clock said, and Mono what time.Now did.
	Own, Mono time.Time
	Trusted   bool
	// Steps changes whenever Wall moves against Mono.
	Steps int
}

// Deadline returns when the wall clock will show t, if it does not step, as a
// time that a timer can wait for.
func (r Reading) Deadline(t time.Time) time.Time { return r.Mono.Add(t.Sub(r.Wall)) }

// New returns a clock that reads wall, or the system's if that is nil.
func New(wall func() time.Time) *Clock {
	c := &Clock{wall: wall, start: time.Now(), peers: map[string]time.Duration{}}
	offset := c.offset(c.now())
	c.verdict.Store(&verdict{offset: offset, steady: offset, trusted: true})
	return c
}

func (c *Clock) now() (wall, mono time.Time) {
	if c.wall == nil {
		mono = time.Now()
		return mono.UTC(), mono
	}
	return c.wall().UTC(), time.Now()
}

func (c *Clock) offset(wall, mono time.Time) time.Duration {
	return time.Duration(wall.UnixNano()) - mono.Sub(c.start)
}

// Read returns the time. It takes a lock only just after a step.
func (c *Clock) Read() Reading {
	wall, mono := c.now()
	offset, v := c.offset(wall, mono), c.verdict.Load()
	if (offset - v.offset).Abs() > step {
		c.mu.Lock()
		v = c.judge(offset)
		c.mu.Unlock()
	}
	r := Reading{Wall: wall, Own: wall, Mono: mono, Trusted: v.trusted, Steps: v.steps}
	if !v.trusted {
		r.Wall = wall.Add(v.steady - offset)
	}
	return r
}

// Observe takes a peer's wall clock as it was at the moment seen.
func (c *Clock) Observe(peer string, wall, seen time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.peers[peer] = c.offset(wall, seen)
	c.judge(c.verdict.Load().offset)
}

// Retain forgets the peers that keep rejects.
func (c *Clock) Retain(keep func(peer string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.peers, func(peer string, _ time.Duration) bool { return !keep(peer) })
	c.judge(c.verdict.Load().offset)
}

// Skew returns how many peers have been heard, and how far this clock is ahead
// of the one furthest from it.
func (c *Clock) Skew() (peers int, ahead time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, peer := range c.peers {
		if d := c.verdict.Load().offset - peer; d.Abs() > ahead.Abs() {
			ahead = d
		}
	}
	return len(c.peers), ahead
}

// judge distrusts the clock if a majority of three or more disagrees with it, or
// if it has leapt to where no peer agrees. Of two clocks that merely differ,
// nobody can tell which is wrong.
func (c *Clock) judge(offset time.Duration) *verdict {
	before := c.verdict.Load()
	var against []time.Duration
	for _, peer := range c.peers {
		if (offset - peer).Abs() > Limit {
			against = append(against, peer)
		}
	}
	outvoted := len(c.peers) >= 2 && 2*len(against) > len(c.peers)+1
	leapt := (offset-before.steady).Abs() > Limit && len(against) > 0 && len(against) == len(c.peers)

	v := &verdict{offset: offset, steady: offset, trusted: !outvoted && !leapt, steps: before.steps}
	if !v.trusted {
		slices.Sort(against)
		v.steady = against[len(against)/2]
	}
	if v.trusted != before.trusted || (offset-before.offset).Abs() > step {
		v.steps++
	}
	c.verdict.Store(v)
	return v
}
