// Package clock reads a node's wall clock, and judges it against its peers'.
//
// Every clock is held as its offset from this process's monotonic clock. That
// makes a step visible at the very reading that follows it, and lets an old
// reading of a peer stand for that peer's time now.
package clock

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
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
	// patience is how long a clock that is behind waits for its peers to come back.
	patience time.Duration

	mu    sync.Mutex
	peers map[string]peer
	// newcomer is set from Join until the clock has been accepted.
	newcomer bool
	// contradicted means that a working peer has disagreed since the clock was last
	// trusted. An older reading proves less: that peer's clock may have moved too.
	contradicted bool
	// compared is when there last was a peer to compare with.
	compared time.Time
}

// Sample is a peer's wall clock as it was at the moment Seen.
type Sample struct {
	Wall, Seen time.Time
	// Distrusted means that the peer takes no work, as it doubts that clock itself.
	Distrusted bool
	// MaybeLate means that it may have been long on its way, as when this process was
	// frozen. It then counts only for as long as the peer is there to replace it.
	MaybeLate bool
}

type peer struct {
	offset  time.Duration
	working bool
}

type verdict struct {
	// offset is the one that was judged, and steady the last one that was trusted
	// or, while there is none to trust, the best guess at the right one.
	offset, steady    time.Duration
	trusted, newcomer bool
	steps             int
}

// Reading is the time at one instant.
type Reading struct {
	// Wall is in UTC with no monotonic reading. If the clock is not Trusted, it is
	// the peers' time, so that nothing stored is far off.
	Wall time.Time
	// Own is what the node's clock said, and Mono what time.Now did.
	Own, Mono time.Time
	Trusted   bool
	// Newcomer means that the clock has yet to be accepted.
	Newcomer bool
	// Steps changes whenever Wall moves against Mono, or the verdict changes.
	Steps int
}

// MayWork reports whether the node may take work by this clock.
func (r Reading) MayWork() bool { return r.Trusted && !r.Newcomer }

// Refused reports whether this is a newcomer's clock that disagrees with the working nodes.
func (r Reading) Refused() bool { return r.Newcomer && !r.Trusted }

// Deadline returns when the wall clock will show t, if it does not step, as a
// time that a timer can wait for. The zero time, which means never, stays zero.
func (r Reading) Deadline(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return r.Mono.Add(t.Sub(r.Wall))
}

// New returns a clock that reads wall, or the system's if that is nil. Patience
// is how long peers that have gone may take to come back.
func New(wall func() time.Time, patience time.Duration) *Clock {
	c := &Clock{wall: wall, start: time.Now(), patience: patience, peers: map[string]peer{}}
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

// Read returns the time. It takes a lock only just after a step, or while distrusted.
func (c *Clock) Read() Reading {
	wall, mono := c.now()
	offset, v := c.offset(wall, mono), c.verdict.Load()
	if (offset-v.offset).Abs() > step || !v.trusted {
		c.mu.Lock()
		v = c.judge(offset)
		c.mu.Unlock()
	}
	r := Reading{Wall: wall, Own: wall, Mono: mono, Trusted: v.trusted, Newcomer: v.newcomer, Steps: v.steps}
	if !v.trusted {
		r.Wall = wall.Add(v.steady - offset)
	}
	return r
}

// Join makes the clock a newcomer's, which must agree with the working nodes.
func (c *Clock) Join() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newcomer = true
	c.judgeAgain()
}

// Accept ends the wait of a newcomer that has nobody to hear from, unless it has been refused.
func (c *Clock) Accept() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.judgeAgain().trusted {
		c.newcomer = false
		c.judgeAgain()
	}
}

// Observe takes a peer's clock. Newcomers must not be observed: they have no vote.
func (c *Clock) Observe(name string, sample Sample) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := peer{offset: c.offset(sample.Wall, sample.Seen), working: !sample.Distrusted}
	c.peers[name] = p
	v := c.judgeAgain()
	c.contradicted = c.contradicted || !v.trusted && p.working && !sample.MaybeLate && disagree(v.offset, p.offset)
}

// Retain forgets the peers that keep rejects.
func (c *Clock) Retain(keep func(peer string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.judgeAgain() // It notes that they were there until now.
	maps.DeleteFunc(c.peers, func(name string, _ peer) bool { return !keep(name) })
	c.judgeAgain()
}

// Skew returns how many peers have been heard, and how far this clock is ahead
// of the one furthest from it.
func (c *Clock) Skew() (peers int, ahead time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.peers {
		if d := c.verdict.Load().offset - p.offset; d.Abs() > ahead.Abs() {
			ahead = d
		}
	}
	return len(c.peers), ahead
}
