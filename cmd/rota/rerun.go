package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/internal/names"
)

func rerunCommand() *cobra.Command {
	var (
		shards       typed.Shards
		at, from, to typed.Time
		all, failed  bool
		task         string
	)
	cmd := &cobra.Command{
		Use:   "rerun JOB",
		Short: "Repeat failed runs, with the same ID and window",
		Long: `Finds the latest scheduled time with a failure, and runs its failed shards again.
With --all, or with both --at and --shard, it runs the shards however they ended,
and asks for confirmation if any may have succeeded.

With --failed it reruns every open window, oldest first; see "rota windows".

For a queue it reruns the open windows of recurring tasks, and with --task those of
one. To run a failed task that does not recur again, use "rota tasks QUEUE retry ID".

` + timesHelp,
		Example: "  rota rerun settle --shard 17 --wait\n  rota rerun settle --all --at 02:00\n  rota rerun settle --failed --from 2027-01-01",
		Args:    takesArgs(1, 1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case all && len(shards) > 0:
				return usagef(cmd, "give --all or --shard, not both")
			case failed && (all || at.Given()):
				return usagef(cmd, "--failed takes --from, --to and --shard, but not --at or --all")
			case cmd.Flags().Changed("task") && task == "":
				return usagef(cmd, "--task is empty")
			case task != "" && !failed:
				return usagef(cmd, "--task reruns the open windows of one recurring task; add --failed")
			case !failed && (from.Given() || to.Given()):
				return usagef(cmd, "--from and --to need --failed; to run every scheduled time in a range, use backfill")
			}
			return nil
		},
	}
	cmd.Flags().Var(&shards, "shard", "only these shards, as 17 or 0-3,7")
	cmd.Flags().Var(&at, "at", "the scheduled time (default the latest that failed; with --all, the latest)")
	cmd.Flags().BoolVar(&all, "all", false, "all shards, including those that succeeded")
	cmd.Flags().BoolVar(&failed, "failed", false, "every open window, oldest first")
	cmd.Flags().StringVar(&task, "task", "", "with --failed, only the recurring task with this `ID`")
	cmd.Flags().Var(&from, "from", "with --failed, only runs scheduled from this time on")
	cmd.Flags().Var(&to, "to", "with --failed, only runs scheduled up to this time")
	return operate(cmd, aJob, withWait|withYes|withJSON, func(o *operation) error {
		status, err := o.job()
		switch {
		case err != nil:
			return err
		case status.Queue && (all || len(shards) > 0):
			return exitf(exitUsage, "%q is a queue, so --all and --shard do not apply: it can rerun only the open windows of its recurring tasks\nTo rerun them all: %s",
				o.name, o.command("rerun", "--failed"))
		case !status.Queue && task != "":
			return exitf(exitUsage, "%q is a job, and --task is for a queue; pick a job's runs with --shard", o.name)
		}
		if failed {
			span, err := o.between(&from, &to)
			if err != nil {
				return err
			}
			return o.rerunFailed(rota.WindowFilter{Shards: shards, TaskID: task, From: span.First, To: span.Last})
		}
		rerun := rota.Rerun{Shards: shards, All: all}
		span, err := o.span(&at, typed.Latest, o.client.Now())
		rerun.At = span.First
		if err == nil && !span.First.Equal(span.Last) {
			rerun.At, err = o.onlyTimeIn(span)
		}
		if err == nil && (all || at.Given() && len(shards) > 0) {
			err = o.confirmRepeat(&rerun)
		}
		if err != nil {
			return err
		}
		return o.request(func() (rota.Request, error) {
			request, err := o.client.Rerun(o.ctx, o.name, rerun)
			if errors.Is(err, rota.ErrNotFound) {
				if status.Queue {
					err = fmt.Errorf("queue %q has no such open window; retry a failed task that does not recur with \"rota tasks\"", o.name)
				} else if rerun.At.IsZero() {
					err = fmt.Errorf("%s has no failed run left to rerun; to repeat a run that did not fail, give --at with --shard or --all", o.partOfJob(shards))
				}
				err = exitf(exitNotFound, "%w\nTo see what happened: %s", err, o.command("why"))
			}
			return request, err
		})
	})
}

// onlyTimeIn finds the scheduled time that a date stands for.
func (o *operation) onlyTimeIn(day typed.Span) (time.Time, error) {
	last, err := o.client.Why(o.ctx, o.name, rota.Question{At: o.endOrNow(day)})
	if err != nil {
		return time.Time{}, err
	}
	if last.At.Before(day.First) {
		return time.Time{}, exitf(exitNotFound, "job %q had no scheduled time on that day", o.name)
	}
	before, err := o.client.Why(o.ctx, o.name, rota.Question{At: last.At.Add(-1)})
	if zone := last.At.Location(); err == nil && !before.At.Before(day.First) {
		err = exitf(exitUsage, "job %q was scheduled more than once on that day, last at %s and %s; give --at a time",
			o.name, display.Time(before.At, zone), display.Time(last.At, zone))
	}
	return last.At, err
}

// confirmRepeat asks before a rerun that could repeat a success. If no time was named, it sets
// rerun.At, so that the run that was confirmed is the one that is repeated.
func (o *operation) confirmRepeat(rerun *rota.Rerun) error {
	e, err := o.client.Why(o.ctx, o.name, rota.Question{At: rerun.At})
	switch {
	case err != nil:
		return err
	case rerun.At.IsZero() && e.At.IsZero():
		return exitf(exitNotFound, "job %q has not run yet", o.name)
	case rerun.At.IsZero():
		rerun.At = e.At
	}
	zone, err := o.zone()
	if err != nil {
		return err
	}
	if e.At.Before(rerun.At) {
		return nil // Nothing ran at that time, so there is nothing to repeat.
	}
	var done []int
	named, risky := typed.Shards(rerun.Shards), rerun.All
	for _, f := range findingsFor(named, e.Findings) {
		risky = risky || f.Verdict != rota.VerdictFailed && f.Verdict != rota.VerdictSkipped
		for _, shard := range f.Shards {
			if f.Verdict == rota.VerdictSucceeded && (rerun.All || named.Has(shard)) {
				done = append(done, shard)
			}
		}
	}
	if !risky {
		return nil
	}
	warning := "Runs that already succeeded will be repeated."
	slices.Sort(done)
	if len(done) > 0 {
		warning = "That repeats work that already succeeded on " + names.Shards(done) + "."
	}
	return o.confirmf("Run %s of %q again for %s? %s", names.Shards(named), o.name, display.Time(e.At, zone), warning)
}
