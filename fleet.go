package rota

import (
	"context"

	"github.com/rota/rota/internal/inspect"
)

// NodeStatus is a node as etcd holds it. Its fields are those of [inspect.NodeStatus].
type NodeStatus = inspect.NodeStatus

// Nodes reads the live nodes and the drained ones, sorted by ID.
func (c *Client) Nodes(ctx context.Context) ([]NodeStatus, error) { return c.read.Nodes(ctx) }

// ProbeNodes is Nodes, but asks each live node how many tasks it is running, so that
// RunningTasks includes those that it has only just claimed. Asking needs the right to
// write. A node that cannot be asked, or does not answer within two seconds, is Silent
// and has the count that Nodes gives.
func (c *Client) ProbeNodes(ctx context.Context) ([]NodeStatus, error) { return c.read.ProbeNodes(ctx) }

// Drain makes the nodes with a NodeID hand over each shard as its run ends, and take no
// more. That lasts through their restarts, until Undrain. They keep running
// broadcasts. A job that no other node declares waits.
func (c *Client) Drain(ctx context.Context, nodeID string) error {
	return c.write.SetDrained(ctx, nodeID, true)
}

// Undrain lets a drained node take shards again.
func (c *Client) Undrain(ctx context.Context, nodeID string) error {
	return c.write.SetDrained(ctx, nodeID, false)
}
