package connection

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/store"
)

const (
	// answerTimeout is how long nodes have to report the time. A silent node may be
	// dead, and an operator must not wait for its lease to expire.
	answerTimeout = 300 * time.Millisecond
	// othersTimeout is how long to wait for more answers if the first disagree with the caller.
	othersTimeout = 5 * time.Millisecond
	// earlyAnswer allows for a clock sample that was already on its way when the request was made.
	earlyAnswer = 100 * time.Millisecond
)

// Clock gives a program that is not a node the nodes' time, so that nothing stored depends
// on its own clock. It keeps a correction to that clock, which is zero while they agree. It
// is safe for concurrent use.
type Clock struct {
	store   *store.Store
	session *store.ClientSession
	own     func() time.Time

	// asking is held during a measurement, so that concurrent callers share one.
	asking chan struct{}
	last   atomic.Pointer[measurement]
}

// Time is the nodes' time if FromNodes is set. Otherwise no node is running, and it is the best guess.
type Time struct {
	time.Time
	FromNodes bool
}

type measurement struct {
	correction time.Duration
	fromNodes  bool
	// own is what the program's clock read at the time of the measurement, and taken is that time on the monotonic clock.
	own, taken time.Time
	// keep is how long Recent may use the measurement.
	keep time.Duration
}

// valid reports whether the program's clock has not been set since the measurement.
func (m *measurement) valid(own time.Time) bool {
	return m != nil && (own.Sub(m.own)-time.Since(m.taken)).Abs() < 100*time.Millisecond
}

// newClock returns a clock that corrects own.
func (c *Conn) newClock(own func() time.Time) *Clock {
	return &Clock{store: c.Store, session: c.Session, own: own, asking: make(chan struct{}, 1)}
}

// Own reads the program's clock as it is.
func (c *Clock) Own() time.Time { return c.own().UTC() }

// Estimate returns the program's time with the latest correction, with no I/O.
func (c *Clock) Estimate() time.Time {
	own := c.Own()
	if m := c.last.Load(); m.valid(own) {
		return own.Add(m.correction)
	}
	return own
}

// Ask gets the time from the nodes, which costs a write here and one for each of up to five nodes.
func (c *Clock) Ask(ctx context.Context) (Time, error) {
	called := time.Now()
	return c.measureUnless(ctx, func(m *measurement) bool { return m.keep > 0 && m.taken.After(called) })
}

// Recent is Ask for frequent calls. It nearly always answers from memory.
func (c *Clock) Recent(ctx context.Context) (Time, error) {
	return c.measureUnless(ctx, func(m *measurement) bool { return time.Since(m.taken) < m.keep })
}

func (c *Clock) measureUnless(ctx context.Context, usable func(*measurement) bool) (Time, error) {
	known := func() (Time, bool) {
		m, own := c.last.Load(), c.Own()
		if !m.valid(own) || !usable(m) {
			return Time{}, false
		}
		return Time{own.Add(m.correction), m.fromNodes}, true
	}
	if now, ok := known(); ok {
		return now, nil
	}
	select {
	case c.asking <- struct{}{}:
		defer func() { <-c.asking }()
	case <-ctx.Done():
		_, err := c.store.ClockSamples(ctx) // It fails at once, with an error that names etcd's address.
		return Time{}, cmp.Or(err, ctx.Err())
	}
	if now, ok := known(); ok {
		return now, nil
	}
	m, err := c.measure(ctx)
	if err != nil {
		return Time{}, err
	}
	c.last.Store(m)
	return Time{m.own.Add(m.correction), m.fromNodes}, nil
}

func (c *Clock) measure(ctx context.Context) (*measurement, error) {
	if running, err := c.nodeRunning(ctx); err != nil || !running {
		return c.fromStored(nil, time.Second), err
	}
	sent := time.Now()
	revision, err := c.session.RequestTime(ctx)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(answerTimeout)
	for wait := 100 * time.Microsecond; ; wait = min(wait*3/2, 20*time.Millisecond) {
		samples, err := c.store.ClockSamples(ctx)
		if err != nil {
			return nil, err
		}
		m, all := c.fromAnswers(samples, revision, sent)
		late := time.Now().After(deadline)
		switch {
		case m != nil && (m.correction == 0 || all || late):
			return m, nil
		case late:
			return c.fromStored(samples, 10*time.Second), nil
		case m != nil && time.Until(deadline) > othersTimeout:
			deadline = time.Now().Add(othersTimeout)
		}
		time.Sleep(wait)
	}
}

// nodeRunning reports whether a node is registered that would report the time.
func (c *Clock) nodeRunning(ctx context.Context) (bool, error) {
	// With many nodes, the samples are much less to read. A node that has just joined has no sample yet.
	if samples, err := c.store.ClockSamples(ctx); err != nil || len(samples) > 0 {
		return true, err
	}
	nodes, err := c.store.Nodes(ctx)
	for _, node := range nodes {
		if node.Format == store.Format && !node.ClockRefused {
			return true, nil
		}
	}
	return false, err
}

// fromAnswers measures from the samples that answer a request, and returns nil if there are none.
// all means that every node that stores samples has answered.
func (c *Clock) fromAnswers(samples []store.ClockSample, request int64, sent time.Time) (_ *measurement, all bool) {
	m := &measurement{fromNodes: true, own: c.Own(), taken: time.Now(), keep: 10 * time.Minute}
	var bounds clock.Bounds
	all = true
	for _, p := range samples {
		if p.Revision > request {
			bounds = bounds.Include(p.Wall, m.taken.Sub(sent)+earlyAnswer)
		} else {
			all = false
		}
	}
	if !bounds.Known() {
		return nil, false
	}
	m.correction = bounds.Correction(m.own)
	if m.correction.Abs() > failover.SkewWarning {
		m.keep = time.Second // One side is wrong, and may be corrected at any moment.
	}
	return m, all
}

// fromStored measures from samples of unknown age. It keeps the last correction if that fits
// them, because it may be more exact.
func (c *Clock) fromStored(samples []store.ClockSample, keep time.Duration) *measurement {
	m := &measurement{fromNodes: len(samples) > 0, own: c.Own(), taken: time.Now(), keep: keep}
	if last := c.last.Load(); last.valid(m.own) {
		m.correction = last.correction
	}
	if len(samples) == 0 {
		return m
	}
	p := slices.MinFunc(samples, func(a, b store.ClockSample) int { return cmp.Compare(a.MaxAge, b.MaxAge) })
	// That node's clock may be ahead of the others'.
	bounds := clock.Bounds{Earliest: p.Wall.Add(-clock.Limit), Latest: p.Wall.Add(p.MaxAge)}
	switch {
	case bounds.Hold(m.own.Add(m.correction)):
	case bounds.Hold(m.own):
		m.correction = 0
	default:
		m.correction = p.Wall.Sub(m.own)
	}
	return m
}

// Observe updates Estimate with one read and no write. That bounds its error by the MaxAge
// of the nodes' samples.
func (c *Clock) Observe(ctx context.Context) error {
	last := c.last.Load()
	samples, err := c.store.ClockSamples(ctx)
	if err != nil {
		return err
	}
	if m := c.fromStored(samples, 0); !last.valid(m.own) || m.correction != last.correction {
		c.last.CompareAndSwap(last, m)
	}
	return nil
}

// ForRequest is ForJob for calls that may come many times a second. It does not ask again
// within a second of an answer that agreed with the program's clock.
func (c *Clock) ForRequest(ctx context.Context, name string, entry store.Entry) (Time, error) {
	if m, own := c.last.Load(), c.Own(); m.valid(own) && m.fromNodes && m.correction == 0 && time.Since(m.taken) < min(m.keep, time.Second) {
		return Time{own, true}, nil
	}
	return c.ForJob(ctx, name, entry)
}

// ForJob returns the time to store in a job or in a request of it. With no node to ask, it
// is the program's own, but no earlier than the job's progress. The next leader corrects
// a stored time that is in the future, so a wrong clock can misplace it only within the time with no nodes.
func (c *Clock) ForJob(ctx context.Context, name string, entry store.Entry) (Time, error) {
	now, err := c.Ask(ctx)
	if err != nil || now.FromNodes {
		return now, err
	}
	shards, err := c.store.Shards(ctx, name)
	j, _ := store.DecodeJob(name, entry) // A corrupt job sets no bound.
	floor := j.Created
	for i := range shards {
		if r := &shards[i]; !r.Fresh && r.Since.After(floor) {
			floor = r.Since
		}
	}
	if now.Before(floor) {
		// The fraction keeps requests distinct, because a request's time is its ID.
		now.Time = floor.Add(now.Sub(now.Truncate(time.Second)))
	}
	return now, err
}
