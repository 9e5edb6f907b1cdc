package rotatest

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/store"
)

// wallClock runs at the real rate, at an offset from the real time.
type wallClock struct {
	offset atomic.Int64
	// lastTarget is the time that it was last moved to. The test's goroutine owns it.
	lastTarget time.Time
}

func (w *wallClock) set(t time.Time) error {
	// Nodes keep the time as 64-bit nanoseconds, which overflow in 2262.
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

// AdvanceTo moves the clock forward to t in one step, unless it has already ticked past t.
// Scheduled times on the way are missed, and each job's CatchUp decides about them.
// Partitioned nodes lose their leases, because time has passed.
//
// A node gives up its shards while its clock is over 10 s from its peers'. After a large
// step that seems to be so, until the peers have reported their new time. So shards may
// change nodes, and runs may be asked to yield.
func (c *Cluster) AdvanceTo(t time.Time) {
	c.t.Helper()
	if t.Before(c.clock.lastTarget) {
		c.t.Fatalf("rotatest: AdvanceTo: %s is before %s, and the clock only moves forward; see Options.Time",
			stamp(t), stamp(c.clock.lastTarget))
	}
	c.clock.lastTarget = t
	step := t.Sub(c.Now())
	if step <= 0 {
		return
	}
	// The old clock samples of partitioned nodes would otherwise count against the new time.
	for _, n := range c.Nodes() {
		if n.partitioned.Load() {
			n.ExpireLease()
		}
	}
	c.check("AdvanceTo", c.clock.set(t))
	c.journal.add(c.Now(), fmt.Sprintf("the clock moves %v forward", step.Round(time.Millisecond)))
	// Nodes do not report a step that is as small as a clock's jitter.
	if step > failover.SkewWarning {
		c.wait("the nodes have seen the clock move", func(ctx context.Context) error { return c.checkClockSamples(ctx, t) })
	}
	c.Settle()
}

// AdvanceToFire moves the clock to the job's next scheduled time, and returns that time.
// It first stops a few seconds short, so that the cluster is at rest when the time comes.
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
		c.t.Fatalf("rotatest: AdvanceToFire: job %q, on %q, has no scheduled time after %s", job, status.Spec.Schedule, stamp(c.Now()))
	}
	if near := fire.Add(-clock.Limit + time.Second); near.After(c.Now()) {
		c.AdvanceTo(near)
	}
	c.AdvanceTo(fire)
	return fire
}

// checkClockSamples returns an error for a node whose latest clock sample is before t.
func (c *Cluster) checkClockSamples(ctx context.Context, t time.Time) error {
	for _, n := range c.connected() {
		resp, err := c.Etcd.Get(ctx, "/rota/"+names.Escape(c.Namespace)+"/pulse/"+n.Health().Lease)
		if err != nil {
			return err
		}
		var sample store.ClockSample
		if len(resp.Kvs) > 0 && json.Unmarshal(resp.Kvs[0].Value, &sample) == nil && sample.Wall.Before(t) {
			return fmt.Errorf("%s last reported the time %s", n, stamp(sample.Wall))
		}
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
