package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
)

func nodesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "nodes", Short: "List the nodes that are running or drained", Args: takesArgs(0, 0)}
	return operate(cmd, noSubject, withJSON, func(o *operation) error {
		nodes, err := o.client.ProbeNodes(o.ctx)
		if err != nil {
			return err
		}
		table := display.NewTable("NODE", "STATE", "SHARDS", "TASKS", "WEIGHT", "HOST", "PID", "BUILD", "JOINED", "LABELS")
		return printRows(o, nodes, o.emptyNotice("running nodes"), table, func(n *rota.NodeStatus) []string {
			state := "up"
			switch {
			case n.Lease == "":
				return []string{n.ID, "drained, not running", "", "", "", "", "", "", "", ""}
			case n.Standby:
				state = "standby: waits for older nodes to stop"
			case n.Drained:
				state = "drained"
			case n.Draining != "":
				state = "draining: " + n.Draining
			}
			if n.Leader {
				state += ", leader"
			}
			return []string{
				n.ID, state, strconv.Itoa(n.Planned), strconv.Itoa(n.RunningTasks), strconv.Itoa(n.Weight), n.Host, strconv.Itoa(n.PID), n.Build,
				display.Second(n.Joined, time.UTC), display.Brief(labelsText(n.Labels)),
			}
		})
	})
}

func labelsText(labels map[string]string) string {
	var pairs []string
	for key, value := range labels {
		pairs = append(pairs, key+"="+value)
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ",")
}

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move a node's shards to the others",
		Long: `Makes the node hand over each shard as its run ends, and take no more. The drain
survives restarts, until "rota undrain". The node keeps running broadcasts.
--wait returns once it owns no shard and runs no task.`,
		Args: takesArgs(1, 1),
	}
	return operate(cmd, aNode, withWait, func(o *operation) error {
		if err := o.client.Drain(o.ctx, o.name); err != nil {
			return err
		}
		o.out.Linef("Node %q will hand its shards over, and take no new ones. To undo that: %s", o.name, o.command("undrain"))
		nodes, err := o.client.Nodes(o.ctx)
		if err == nil && !slices.ContainsFunc(nodes, func(n rota.NodeStatus) bool { return !n.Drained && !n.Standby && n.Draining == "" }) {
			o.notef("No node is left to take shards, so jobs will wait.")
		}
		if !o.wait {
			return nil
		}
		if err := o.poll(o.workLeft); err != nil {
			return err
		}
		o.out.Linef("Node %q owns no shards and runs no tasks.", o.name)
		return nil
	})
}

// workLeft asks about tasks once the shards have gone, as the node then claims no more.
func (o *operation) workLeft(ctx context.Context) (summary string, done bool, _ error) {
	if summary, done, err := o.shardsLeft(ctx); err != nil || !done {
		return summary, done, err
	}
	nodes, err := o.client.ProbeNodes(ctx)
	running := 0
	for _, n := range nodes {
		if n.ID != o.name {
			continue
		}
		if n.Silent {
			return "the node has not reported whether it is running tasks", false, nil
		}
		running += n.RunningTasks
	}
	return display.Count(running, "task") + " still running", running == 0, err
}

// shardsLeft looks at owners, since the plan reassigns a shard before its run has ended.
func (o *operation) shardsLeft(ctx context.Context) (summary string, done bool, _ error) {
	jobs, err := o.client.Jobs(ctx)
	var left int
	var names []string
	for i := range jobs {
		for _, shard := range jobs[i].Shards {
			if shard.Node == o.name && !jobs[i].Spec.Broadcast {
				left, names = left+1, append(names, jobs[i].Spec.Name)
			}
		}
	}
	return fmt.Sprintf("%s left, of %s", display.Count(left, "shard"), display.Quoted(slices.Compact(names))), left == 0, err
}

func undrainCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "undrain NODE", Short: "Let a drained node take shards again", Args: takesArgs(1, 1)}
	return operate(cmd, aNode, 0, func(o *operation) error {
		if err := o.client.Undrain(o.ctx, o.name); err != nil {
			return err
		}
		o.out.Linef("Node %q may take shards again.", o.name)
		return nil
	})
}
