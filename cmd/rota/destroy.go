package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/internal/names"
)

func killCommand() *cobra.Command {
	var (
		shards  typed.Shards
		at      typed.Time
		request int64
	)
	cmd := &cobra.Command{
		Use:   "kill JOB (--shard LIST [--at TIME] | --request ID)",
		Short: "End a shard's run, or withdraw a request",
		Long: `With --shard, fails each shard's run for good, whether it is going, parked or
waiting for a retry. That is the run scheduled at exactly --at, or else the one
that the shard has now. If it ends first, the next is spared.

With --request, withdraws what is left of a trigger, rerun or backfill;
"rota jobs JOB" lists them. It asks first.`,
		Args: takesArgs(1, 1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if (len(shards) > 0) == cmd.Flags().Changed("request") {
				return usagef(cmd, "give either --shard or --request")
			}
			if at.Given() && len(shards) == 0 {
				return usagef(cmd, "--at needs --shard")
			}
			return nil
		},
	}
	cmd.Flags().Var(&shards, "shard", "the shards, as 17 or 0-3,7")
	cmd.Flags().Var(&at, "at", "the run's scheduled time, as \"rota shards\" shows it")
	cmd.Flags().Int64Var(&request, "request", 0, "the request's `ID`")
	return operate(cmd, aJob, withYes, func(o *operation) error {
		if len(shards) == 0 {
			return o.withdraw(request)
		}
		return o.kill(shards, &at)
	})
}

// kill settles which runs are meant before it asks, as the answer may take a while.
func (o *operation) kill(shards typed.Shards, at *typed.Time) error {
	j, err := o.jobWith(shards)
	if err != nil {
		return err
	}
	now, err := o.client.ClusterTime(o.ctx)
	if err != nil {
		return err
	}
	named, err := o.span(at, typed.Latest, now)
	if err != nil {
		return err
	}
	if !named.First.Equal(named.Last) {
		return usagef(o.cmd, "--at %s is a whole day; give the run's time", at)
	}
	action := "kill the run of"
	if at.Given() {
		action = "kill the run for " + display.Time(named.First, zoneOf(&j.Spec)) + " of"
	}
	return o.order(shards, action, "It is recorded as failed, and not retried.", func(ctx context.Context, name string, shard int) error {
		if j.Spec.Broadcast || shard >= len(j.Shards) || j.Shards[shard].State == rota.ShardInvalid {
			return o.client.KillRun(ctx, name, shard) // It says why it cannot.
		}
		run := cmp.Or(named.First, j.Shards[shard].Next)
		if run.IsZero() || run.After(now) && j.Shards[shard].State == rota.ShardIdle {
			return rota.ErrNotFound
		}
		return o.client.KillRunAt(ctx, name, shard, run)
	})
}

func (o *operation) withdraw(id int64) error {
	j, err := o.job()
	if err != nil {
		return err
	}
	if j.Queue {
		return o.withdrawOfQueue(id)
	}
	i := slices.IndexFunc(j.Requests, func(r rota.Request) bool { return r.ID == id })
	if i < 0 {
		return exitf(exitNotFound, "job %q has no request %d waiting. To see those that are: %s", o.name, id, o.command("jobs"))
	}
	r := j.Requests[i]
	if err := o.confirmf("Withdraw the %s of %q, %s? It has made %d of %s.",
		r.Cause, o.name, requestScope(r, zoneOf(&j.Spec)), r.Made, display.Count(r.Runs, "run")); err != nil {
		return err
	}
	if err := o.client.CancelRequest(o.ctx, o.name, id); err != nil {
		return err
	}
	o.out.Linef("Withdrew the %s. A run of it that has started goes on; kill --shard ends that.", r.Cause)
	return nil
}

// withdrawOfQueue is withdraw for a queue, whose requests are kept in its tasks and not listed.
func (o *operation) withdrawOfQueue(id int64) error {
	if err := o.confirmf("Withdraw what is left of rerun %d of %q? Those windows stay open.", id, o.name); err != nil {
		return err
	}
	if err := o.client.CancelRequest(o.ctx, o.name, id); err != nil {
		return err
	}
	o.out.Linef("Withdrew the rerun. A run of it that has started goes on.")
	return nil
}

func resetCommand() *cobra.Command {
	var shards typed.Shards
	cmd := &cobra.Command{
		Use:   "reset JOB --shard LIST",
		Short: "Make a shard start over from the present",
		Long:  "Mends a shard whose record is corrupt, or that a wrong clock has moved into the\nfuture. It asks first.",
		Args:  takesArgs(1, 1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if len(shards) == 0 {
				return usagef(cmd, "--shard is missing")
			}
			return nil
		},
	}
	cmd.Flags().Var(&shards, "shard", "the shards, as 17 or 0-3,7")
	return operate(cmd, aJob, withYes, func(o *operation) error {
		return o.order(shards, "reset", "The run in hand is dropped, and fires that ran early run again.", o.client.ResetShard)
	})
}

// order asks, then gives each shard an order. One that has nothing to obey does not stop the rest.
func (o *operation) order(shards typed.Shards, action, effect string, give func(context.Context, string, int) error) error {
	_, err := o.jobWith(shards)
	if err == nil {
		err = o.confirmf("Really %s %s of %q? %s", action, names.Shards(shards), o.name, effect)
	}
	var given, idle []int
	for i := 0; i < len(shards) && err == nil; i++ {
		if err = give(o.ctx, o.name, shards[i]); err == nil {
			given = append(given, shards[i])
		} else if errors.Is(err, rota.ErrNotFound) {
			idle, err = append(idle, shards[i]), nil
		}
	}
	if len(given) > 0 {
		o.out.Linef("Gave the order to %s %s of %q.", action, names.Shards(given), o.name)
	}
	if at := o.cmd.Flag("at"); err == nil && len(idle) > 0 && at != nil && at.Changed {
		return exitf(exitNotFound, "job %q has no run for %s in progress on %s", o.name, at.Value, names.Shards(idle))
	}
	if err == nil && len(idle) > 0 {
		return exitf(exitNotFound, "job %q has no run in hand on %s", o.name, names.Shards(idle))
	}
	return err
}

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete JOB",
		Short: "Remove a job with its history, or a queue with its tasks",
		Long: `Removes a job or a queue once its runs in hand have ended. One that a node still
declares starts afresh. It asks first.`,
		Args: takesArgs(1, 1),
	}
	return operate(cmd, aJob, withYes, func(o *operation) error {
		j, err := o.job()
		if err != nil {
			return err
		}
		what := fmt.Sprintf("job %q with its history, overrides and pauses", o.name)
		if j.Queue {
			what = fmt.Sprintf("queue %q with its tasks", o.name)
			// One that is already being deleted cannot be counted.
			if n, err := o.client.CountTasks(o.ctx, o.name); err == nil {
				what = fmt.Sprintf("queue %q with its %s", o.name, display.Count(n.Pending+n.Running+n.Failed, "task"))
			}
		}
		if j.OpenWindows > 0 {
			o.notef("It has %s, which will be forgotten.", display.Count(j.OpenWindows, "open window"))
		}
		if len(j.Followers) > 0 {
			o.notef("These jobs follow it, and cannot fire without it: %s.", display.Quoted(j.Followers))
		}
		if err := o.confirmf("Delete %s?", what); err != nil {
			return err
		}
		if err := o.client.DeleteJob(o.ctx, o.name); err != nil {
			return err
		}
		o.out.Linef("Deleted %s. If a node still declares it, it starts afresh.", what)
		return nil
	})
}
