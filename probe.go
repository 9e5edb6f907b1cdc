package rota

import (
	"context"
	"time"

	"github.com/rota/rota/internal/store"
)

// probeTimeout is how long ProbeNodes waits for the nodes' answers.
const probeTimeout = 2 * time.Second

// ProbeNodes is Nodes, but asks each live node how many tasks it is running, so that
// RunningTasks includes those that it has only just claimed. Asking needs the right to
// write. A node that cannot be asked, or does not answer within two seconds, is Silent
// and has the count that Nodes gives.
func (c *Client) ProbeNodes(ctx context.Context) ([]NodeStatus, error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	silent := map[string]*NodeStatus{}
	for i := range nodes {
		if n := &nodes[i]; n.Lease != "" && !n.Standby {
			n.Silent, silent[n.Lease] = true, n
		}
	}
	if len(silent) == 0 {
		return nodes, nil
	}
	asking, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for revision, err := c.store.Ping(asking); err == nil && len(silent) > 0; time.Sleep(10 * time.Millisecond) {
		var reports map[string]store.Report
		reports, err = c.store.Reports(asking, revision)
		for lease, report := range reports {
			if n := silent[lease]; n != nil {
				delete(silent, lease)
				n.Silent = false
				if report.Tasks != nil {
					n.RunningTasks = *report.Tasks
				}
			}
		}
	}
	return nodes, ctx.Err()
}

// runningTasks counts the running tasks of all queues, by node.
func (c *Client) runningTasks(ctx context.Context) (map[string]int, error) {
	var queues []string
	err := c.store.Jobs(ctx, func(name string, e store.Entry) {
		if isQueue(e) {
			queues = append(queues, name)
		}
	})
	if err != nil {
		return nil, err
	}
	states, err := c.store.QueueStates(ctx, queues)
	running := map[string]int{}
	for _, state := range states {
		for node, n := range state.Running() {
			running[node] += n
		}
	}
	return running, err
}
