package rotatest

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const pollEvery = 5 * time.Millisecond

// WaitUntil waits until done returns true. If it gives up, it names what.
func (c *Cluster) WaitUntil(what string, done func() bool) {
	c.t.Helper()
	c.wait(what, func(context.Context) error {
		if !done() {
			return errors.New("it is not so")
		}
		return nil
	})
}

// Owner returns the node that owns a job's shard, once one does.
func (c *Cluster) Owner(job string, shard int) (owner *Node) {
	c.t.Helper()
	c.wait(fmt.Sprintf("shard %d of job %q has an owner", shard, job), func(ctx context.Context) error {
		status, err := c.Client.Job(ctx, job)
		if err != nil {
			return err
		} else if shard < 0 || shard >= len(status.Shards) {
			return fmt.Errorf("the job has %d shards", len(status.Shards))
		}
		for _, owner = range c.Nodes() {
			if lease := owner.Health().Lease; lease != "" && lease == status.Shards[shard].Lease {
				return nil
			}
		}
		return errors.New("none of the cluster's nodes owns it")
	})
	return owner
}

// Leader returns the node that plans for all, once one that is not partitioned does.
func (c *Cluster) Leader() (leader *Node) {
	c.t.Helper()
	c.WaitUntil("a node leads", func() bool {
		for _, leader = range c.connected() {
			if leader.Health().Leader {
				return true
			}
		}
		return false
	})
	return leader
}

// wait fails the test unless obstacle returns nil in time.
func (c *Cluster) wait(what string, obstacle func(context.Context) error) {
	c.t.Helper()
	if err := c.poll(obstacle); err != nil {
		c.reported = true
		c.t.Fatalf("rotatest: waiting until %s: %v\n%s", what, err, c.report())
	}
}

func (c *Cluster) poll(obstacle func(context.Context) error) error {
	// Looking less often as time passes leaves the CPU to what is waited for.
	for began := time.Now(); ; time.Sleep(min(pollEvery+time.Since(began)/8, 100*time.Millisecond)) {
		ctx, cancel := c.context()
		err := obstacle(ctx)
		if cancel(); err == nil {
			return nil
		} else if refusal := c.refusal(); refusal != nil {
			return refusal
		} else if time.Since(began) > c.options.Patience {
			return fmt.Errorf("gave up after %v: %w", c.options.Patience, err)
		}
	}
}

// refusal is the error of a node whose Run returned unasked, which no wait will mend.
func (c *Cluster) refusal() error {
	for _, n := range c.Nodes() {
		select {
		case <-n.done:
			if n.serving.Err() == nil {
				n.told.Do(func() {})
				return fmt.Errorf("Run of %s returned: %w", n, n.err)
			}
		default:
		}
	}
	return nil
}
