package rotatest

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/store"
)

// wallClock runs at the real rate, at an offset from the real time.
type wallClock struct {
	offset atomic.Int64
	// floor is the time that it was last told to reach. The test's goroutine owns it.
	floor time.Time
}

func (w *wallClock) set(t time.Time) error {
	// Nodes hold the time in nanoseconds, which run out in 2262.
	if year := t.UTC().Year(); year < 1970 || year > 2200 {
		return fmt.Errorf("the year %d is not between 1970 and 2200", year)
	}
	w.offset.Store(int64(time.Until(t)))
	return nil
}

// Now reads the cluster's wall clock, in UTC. It keeps ticking between moves.
func (c *Cluster) Now() time.Time { return time.Now().Add(time.Duration(c.clock.offset.Load())).UTC() }

// Advance moves the clock forward by d, as AdvanceTo does.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	if d < 0 {
		c.t.Fatalf("rotatest: Advance: %v is negative, and the clock only moves forward", d)
	}
	c.AdvanceTo(c.Now().Add(d))
}

// AdvanceTo moves the clock forward to t in one step, unless it has ticked past t by
// itself. Fires on the way are missed, and left to each job's CatchUp. Partitioned
// nodes lose their leases, as time has passed.
//
// A node gives up its shards while its clock is over 10 s from its peers', which it
// seems to be until they have told it of the step. So shards may change nodes, and
// runs may be asked to yield.
func (c *Cluster) AdvanceTo(t time.Time) {
	c.t.Helper()
	if t.Before(c.clock.floor) {
		c.t.Fatalf("rotatest: AdvanceTo: %s is before %s, and the clock only moves forward; see Options.Time",
			stamp(t), stamp(c.clock.floor))
	}
	c.clock.floor = t
	step := t.Sub(c.Now())
	if step <= 0 {
		return
	}
	// Their old readings would otherwise count against the new time.
	for _, n := range c.Nodes() {
		if n.cut.Load() {
			n.ExpireLease()
		}
	}
	c.check("AdvanceTo", c.clock.set(t))
	c.journal.add(c.Now(), fmt.Sprintf("the clock moves %v forward", step.Round(time.Millisecond)))
	// Nodes do not tell of a step that is as small as a clock's jitter.
	if step > clock.Alarm {
		c.wait("the nodes have seen the clock move", func(ctx context.Context) error { return c.unaware(ctx, t) })
	}
	c.Settle()
}

// AdvanceToFire moves the clock to the job's next fire time, and returns that. It
// stops a few seconds short first, so that the fire finds the cluster at rest.
func (c *Cluster) AdvanceToFire(job string) time.Time {
	c.t.Helper()
	ctx, cancel := c.context()
	defer cancel()
	status, err := c.Client.Job(ctx, job)
	c.check("AdvanceToFire", err)
	times, err := status.Spec.FireTimes()
	c.check("AdvanceToFire", err)
	fire := times.Next(c.Now())
	if fire.IsZero() {
		c.t.Fatalf("rotatest: AdvanceToFire: job %q, on %q, has no fire after %s", job, status.Spec.Schedule, stamp(c.Now()))
	}
	if near := fire.Add(-clock.Limit + time.Second); near.After(c.Now()) {
		c.AdvanceTo(near)
	}
	c.AdvanceTo(fire)
	return fire
}

// unaware names a node that still shows its peers a time before t.
func (c *Cluster) unaware(ctx context.Context, t time.Time) error {
	pulses, err := c.list(ctx, "pulse/")
	for _, n := range c.connected() {
		var pulse store.Pulse
		if json.Unmarshal(pulses[n.Health().Lease], &pulse) == nil && pulse.Wall.Before(t) {
			return fmt.Errorf("%s last showed %s", n, stamp(pulse.Wall))
		}
	}
	return err
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
