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
		Short: "End a shard's run, or cancel a request",
		Long: `With --shard, fails each shard's run with no retry, whether it is running, parked
or waiting for a retry. It kills the run scheduled at exactly --at, or else the
run that the shard has now. If that run ends first, nothing is killed.

With --request, cancels what is left of a trigger, rerun or backfill;
"rota jobs JOB" lists them.

It asks for confirmation.`,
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
			return o.cancelRequest(request)
		}
		return o.kill(shards, &at)
	})
}

// kill picks the runs before it asks for confirmation, because later runs may start while it waits.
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
	return o.commandShards(shards, action, "The run will be recorded as failed, and not retried.", func(ctx context.Context, name string, shard int) error {
		if j.Spec.Broadcast || shard >= len(j.Shards) || j.Shards[shard].State == rota.ShardInvalid {
			return o.client.KillRun(ctx, name, shard) // It returns an error that explains the refusal.
		}
		run := cmp.Or(named.First, j.Shards[shard].Next)
		if run.IsZero() || run.After(now) && j.Shards[shard].State == rota.ShardIdle {
			return rota.ErrNotFound
		}
		return o.client.KillRunAt(ctx, name, shard, run)
	})
}

func (o *operation) cancelRequest(id int64) error {
	j, err := o.job()
	if err != nil {
		return err
	}
	if j.Queue {
		return o.cancelQueueRequest(id)
	}
	i := slices.IndexFunc(j.Requests, func(r rota.Request) bool { return r.ID == id })
	if i < 0 {
		return exitf(exitNotFound, "job %q has no request %d waiting. To list its requests: %s", o.name, id, o.command("jobs"))
	}
	r := j.Requests[i]
	if err := o.confirmf("Cancel the %s of %q, %s? It has made %d of %s.",
		r.Cause, o.name, requestScope(r, zoneOf(&j.Spec)), r.Made, display.Count(r.Runs, "run")); err != nil {
		return err
	}
	if err := o.client.CancelRequest(o.ctx, o.name, id); err != nil {
		return err
	}
	o.out.Linef("Cancelled the %s. A run in progress will finish, unless you end it with kill --shard.", r.Cause)
	return nil
}

// cancelQueueRequest is cancelRequest for a queue, whose requests are kept in its tasks and not
// listed.
func (o *operation) cancelQueueRequest(id int64) error {
	if err := o.confirmf("Cancel what is left of rerun %d of %q? Those windows stay open.", id, o.name); err != nil {
		return err
	}
	if err := o.client.CancelRequest(o.ctx, o.name, id); err != nil {
		return err
	}
	o.out.Linef("Cancelled the rerun. Runs in progress will finish.")
	return nil
}

func resetCommand() *cobra.Command {
	var shards typed.Shards
	cmd := &cobra.Command{
		Use:   "reset JOB --shard LIST",
		Short: "Make a shard start over from the present",
		Long:  "Repairs a shard whose record is corrupt, or whose progress a wrong clock has moved\ninto the future. It asks for confirmation.",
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
		return o.commandShards(shards, "reset", "The current run will be dropped, and runs that were made early will be repeated.", o.client.ResetShard)
	})
}

// commandShards asks for confirmation, and then sends an operator command to each shard. A shard
// with no matching run does not stop the rest.
func (o *operation) commandShards(shards typed.Shards, action, effect string, send func(context.Context, string, int) error) error {
	_, err := o.jobWith(shards)
	if err == nil {
		err = o.confirmf("Really %s %s of %q? %s", action, names.Shards(shards), o.name, effect)
	}
	var sent, idle []int
	for i := 0; i < len(shards) && err == nil; i++ {
		if err = send(o.ctx, o.name, shards[i]); err == nil {
			sent = append(sent, shards[i])
		} else if errors.Is(err, rota.ErrNotFound) {
			idle, err = append(idle, shards[i]), nil
		}
	}
	if len(sent) > 0 {
		o.out.Linef("Sent the command to %s %s of %q.", action, names.Shards(sent), o.name)
	}
	if at := o.cmd.Flag("at"); err == nil && len(idle) > 0 && at != nil && at.Changed {
		return exitf(exitNotFound, "job %q has no run for %s in progress on %s", o.name, at.Value, names.Shards(idle))
	}
	if err == nil && len(idle) > 0 {
		return exitf(exitNotFound, "job %q has no run in progress on %s", o.name, names.Shards(idle))
	}
	return err
}

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete JOB",
		Short: "Remove a job with its history, or a queue with its tasks",
		Long: `Removes a job or a queue once its runs in progress have ended. If a node still
registers it, it is created again, empty. It asks for confirmation.`,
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
			o.notef("These jobs follow it, and cannot run without it: %s.", display.Quoted(j.Followers))
		}
		if err := o.confirmf("Delete %s?", what); err != nil {
			return err
		}
		if err := o.client.DeleteJob(o.ctx, o.name); err != nil {
			return err
		}
		o.out.Linef("Deleted %s. If a node still registers it, it is created again, empty.", what)
		return nil
	})
}
