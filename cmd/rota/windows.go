package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
)

// windowFlags pick open windows.
type windowFlags struct {
	shards   typed.Shards
	task     string
	from, to typed.Time
}

func (f *windowFlags) add(cmd *cobra.Command) {
	cmd.Flags().Var(&f.shards, "shard", "only these shards, as 17 or 0-3,7")
	cmd.Flags().StringVar(&f.task, "task", "", "only the recurring task with this `ID`")
	cmd.Flags().Var(&f.from, "from", "only runs scheduled from this time on")
	cmd.Flags().Var(&f.to, "to", "only runs scheduled up to this time")
}

func (f *windowFlags) filter(o *operation) (rota.WindowFilter, error) {
	if o.cmd.Flags().Changed("task") && f.task == "" {
		return rota.WindowFilter{}, usagef(o.cmd, "--task is empty")
	}
	span, err := o.between(&f.from, &f.to)
	return rota.WindowFilter{Shards: f.shards, TaskID: f.task, From: span.First, To: span.Last}, err
}

func windowsCommand() *cobra.Command {
	var flags windowFlags
	cmd := &cobra.Command{
		Use:   "windows [JOB]",
		Short: "List the open windows: runs that failed and still need a rerun",
		Long: `Lists the open windows of a job or a queue, oldest first, or of all jobs with times
in UTC. A window is open from the time that its run fails, is lost or is given up,
until a run that covers it succeeds or it is dismissed. Consecutive windows share
a line.

` + timesHelp,
		Example: "  rota windows\n  rota windows settle --shard 17 --from 2027-01-01",
		Args:    takesArgs(0, 1),
	}
	flags.add(cmd)
	return operate(cmd, aJob, withJSON, func(o *operation) error {
		zone, err := o.zone()
		if err != nil {
			return err
		}
		filter, err := flags.filter(o)
		if err != nil {
			return err
		}
		open, err := o.openWindows(filter)
		if err != nil {
			return err
		}
		if len(open) > 0 && o.name != "" && !o.json {
			defer o.notef("%s. To rerun what is open: %s", display.Count(countWindows(open), "open window"), o.command("rerun", "--failed"))
		}
		table := display.NewTable("JOB", "SHARD", "TASK", "WINDOWS", "SINCE", "FIRST RUN", "LAST RUN", "ERROR")
		return printRows(o, open, func() { o.notef("There are no matching open windows.") }, table, func(r *rota.OpenRange) []string {
			var name, shard string
			if o.name == "" {
				name = r.Job
			}
			if r.TaskID == "" {
				shard = strconv.Itoa(r.Shard)
			}
			count := strconv.Itoa(r.Count)
			if r.Joined {
				count += ", joined"
			}
			return []string{
				name, shard, r.TaskID, count, display.Time(r.Since, zone), display.Time(r.First, zone), display.Time(r.Last, zone), display.Brief(r.Error),
			}
		})
	})
}

// openWindows lists those of the operation's job, or of all jobs if it has none.
func (o *operation) openWindows(filter rota.WindowFilter) (all []rota.OpenRange, _ error) {
	if o.name != "" {
		return o.client.OpenWindows(o.ctx, o.name, filter)
	}
	jobs, err := o.client.Jobs(o.ctx)
	for i := range jobs {
		if jobs[i].OpenWindows == 0 || jobs[i].Queue && len(filter.Shards) > 0 {
			continue
		}
		open, err := o.client.OpenWindows(o.ctx, jobs[i].Spec.Name, filter)
		if err != nil && !errors.Is(err, rota.ErrNotFound) {
			return nil, err
		}
		all = append(all, open...)
	}
	return all, err
}

func countWindows(open []rota.OpenRange) (n int) {
	for _, r := range open {
		n += r.Count
	}
	return n
}

// requireOpen lists the job's open windows, and fails if there are none.
func (o *operation) requireOpen(filter rota.WindowFilter) ([]rota.OpenRange, error) {
	open, err := o.client.OpenWindows(o.ctx, o.name, filter)
	if err == nil && len(open) == 0 {
		hint := "To list them all: " + o.command("windows")
		if counts, err := o.client.CountTasks(o.ctx, o.name); err == nil && counts.Failed > 0 {
			hint += "\nA failed task that does not recur has no window; retry or delete it. To list failed tasks: " + o.command("tasks", "--state", "failed")
		}
		subject := fmt.Sprintf("%q", o.name)
		if filter.TaskID != "" {
			subject = fmt.Sprintf("task %q of %q", filter.TaskID, o.name)
		}
		err = exitf(exitNotFound, "%s has no such open window\n%s", subject, hint)
	}
	return open, err
}

func dismissCommand() *cobra.Command {
	var (
		flags  windowFlags
		reason string
	)
	cmd := &cobra.Command{
		Use:   "dismiss JOB",
		Short: "Close open windows without running them",
		Long: `Permanently closes the open windows of a job or a queue: all of them, or those that
the flags select. It asks for confirmation, and the audit trail records it.

` + timesHelp,
		Example: `  rota dismiss settle --shard 17 --to 2027-01-07 --reason "settled by hand"`,
		Args:    takesArgs(1, 1),
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&reason, "reason", "", "`text` for the audit trail")
	return operate(cmd, aJob, withYes|withJSON, func(o *operation) error {
		filter, err := flags.filter(o)
		if err == nil {
			err = o.confirmDismissal(&filter)
		}
		if err != nil {
			return err
		}
		dismissed, err := o.client.Dismiss(o.ctx, o.name, rota.Dismissal{WindowFilter: filter, Reason: reason})
		if err != nil {
			return err
		}
		if o.json {
			return o.out.JSON(map[string]int{"dismissed": dismissed})
		}
		o.out.Linef("Dismissed %s of %q.", display.Count(dismissed, "open window"), o.name)
		return nil
	})
}

// confirmDismissal asks, and ends the filter at the last window shown, so that a run
// which fails while the question waits is not dismissed unseen.
func (o *operation) confirmDismissal(filter *rota.WindowFilter) error {
	zone, err := o.zone()
	if err != nil {
		return err
	}
	open, err := o.requireOpen(*filter)
	if err != nil {
		return err
	}
	span := ""
	// Windows whose times are not known come first, and only a filter with no bounds picks them.
	if first := open[0].First; !first.IsZero() {
		filter.To = lastOf(open)
		span = fmt.Sprintf(", from %s to %s", display.Time(first, zone), display.Time(filter.To, zone))
	}
	return o.confirmf("Dismiss %s of %q%s? Their work will not be done.", display.Count(countWindows(open), "open window"), o.name, span)
}

func lastOf(open []rota.OpenRange) time.Time {
	return slices.MaxFunc(open, func(a, b rota.OpenRange) int { return a.Last.Compare(b.Last) }).Last
}

// rerunFailed asks first only if that would repeat successes.
func (o *operation) rerunFailed(filter rota.WindowFilter) error {
	open, err := o.requireOpen(filter)
	if err == nil && slices.ContainsFunc(open, func(r rota.OpenRange) bool { return r.Joined }) {
		err = o.confirmf("Rerun %s of %q? There were too many failures to store separately, so some successful runs between them will be repeated too.",
			display.Count(countWindows(open), "open window"), o.name)
	}
	if err != nil {
		return err
	}
	return o.request(func() (rota.Request, error) {
		request, err := o.client.Rerun(o.ctx, o.name, rota.Rerun{Failed: true, Shards: filter.Shards, TaskID: filter.TaskID, From: filter.From, To: filter.To})
		if request.LeftOut > 0 {
			o.notef("%s did not fit in this request. Run the same command again to rerun the rest.", display.Count(request.LeftOut, "window"))
		}
		return request, err
	})
}
