package rotatest

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const pollEvery = 5 * time.Millisecond

// WaitUntil waits until done returns true. If it gives up, the failure quotes what.
func (c *Cluster) WaitUntil(what string, done func() bool) {
	c.t.Helper()
	c.wait(what, func(context.Context) error {
		if !done() {
			return errors.New("the condition is still false")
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

// Leader returns the leader, once a node that is not partitioned leads.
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

// wait fails the test unless check returns nil in time.
func (c *Cluster) wait(what string, check func(context.Context) error) {
	c.t.Helper()
	if err := c.poll(check); err != nil {
		c.reported = true
		c.t.Fatalf("rotatest: waiting until %s: %v\n%s", what, err, c.report())
	}
}

func (c *Cluster) poll(check func(context.Context) error) error {
	// Polling less and less often leaves the CPU to the nodes.
	for began := time.Now(); ; time.Sleep(min(pollEvery+time.Since(began)/8, 100*time.Millisecond)) {
		ctx, cancel := c.context()
		err := check(ctx)
		cancel()
		if err == nil {
			return nil
		} else if exit := c.unexpectedExit(); exit != nil {
			return exit
		} else if time.Since(began) > c.options.Patience {
			return fmt.Errorf("gave up after %v: %w", c.options.Patience, err)
		}
	}
}

// unexpectedExit returns the error of a node whose Run returned by itself. Waiting cannot fix that.
func (c *Cluster) unexpectedExit() error {
	for _, n := range c.Nodes() {
		select {
		case <-n.done:
			if n.serving.Err() == nil {
				n.reportOnce.Do(func() {}) // The caller reports it.
				return fmt.Errorf("Run of %s returned: %w", n, n.err)
			}
		default:
		}
	}
	return nil
}
