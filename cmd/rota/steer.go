package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/job"
)

func pauseCommand() *cobra.Command {
	var shards typed.Shards
	cmd := &cobra.Command{
		Use:   "pause JOB",
		Short: "Stop a job, a queue or some shards from starting runs",
		Long: `Stops scheduled runs and follow-ups until "rota resume". A pause survives deploys.
Runs in progress will finish, and each shard may still start one more run: the
one that it had already recorded as next.`,
		Args: takesArgs(1, 1),
	}
	cmd.Flags().Var(&shards, "shard", "only these shards, as 17 or 0-3,7")
	return operate(cmd, aJob, 0, func(o *operation) error {
		if err := o.client.Pause(o.ctx, o.name, shards...); err != nil {
			return err
		}
		o.out.Linef("Paused %s. Runs in progress will finish.", o.partOfJob(shards))
		return nil
	})
}

func (o *operation) partOfJob(shards []int) string {
	if len(shards) == 0 {
		return strconv.Quote(o.name)
	}
	return names.Shards(shards) + " of " + strconv.Quote(o.name)
}

func resumeCommand() *cobra.Command {
	var (
		shards  typed.Shards
		catchUp bool
	)
	cmd := &cobra.Command{
		Use:   "resume JOB",
		Short: "End a pause, or try a parked run again",
		Long: `Ends the job's pause, or with --shard those shards' own pauses. Scheduled times in
the pause get no run; the next run's window covers them. A parked shard that you
name tries its run again.`,
		Args: takesArgs(1, 1),
	}
	cmd.Flags().Var(&shards, "shard", "only these shards, as 17 or 0-3,7")
	cmd.Flags().BoolVar(&catchUp, "catch-up", false, "treat the scheduled times in the pause as missed, and apply the job's catchUp policy")
	return operate(cmd, aJob, 0, func(o *operation) error {
		resume, effect := o.client.Resume, "Scheduled times in the pause get no run; the next run's window covers them."
		if catchUp {
			resume, effect = o.client.ResumeAndCatchUp, "Scheduled times in the pause count as missed, and follow the job's catchUp policy."
		}
		if err := resume(o.ctx, o.name, shards...); err != nil {
			return err
		}
		j, err := o.job()
		if err != nil || j.Queue {
			effect = "" // The resume has been made, so a failed read must not be reported as a failed resume.
		}
		o.out.Linef("%s", strings.TrimSpace("Resumed "+o.partOfJob(shards)+". "+effect))
		if err == nil {
			o.notePauses(j)
		}
		return nil
	})
}

// notePauses reports the pauses that remain after a resume, since a job's pause and its shards' are
// separate.
func (o *operation) notePauses(j *rota.JobStatus) {
	var paused []int
	for i := range j.Shards {
		if j.Shards[i].Paused {
			paused = append(paused, j.Shards[i].Shard)
		}
	}
	paused = slices.Compact(paused)
	if j.Paused {
		o.notef("The whole job is still paused. To resume: %s", o.command("resume"))
	} else if len(paused) > 0 {
		o.notef("Still paused: %s. To resume: %s", names.Shards(paused), o.command("resume", "--shard", names.Ranges(paused)))
	}
}

func setCommand() *cobra.Command {
	var (
		override           rota.Override
		param, shardParams string
		restore            bool
	)
	cmd := &cobra.Command{
		Use:   "set JOB",
		Short: "Override a job's schedule, zone, shards or parameters",
		Long: `Overrides the settings in the code until --restore. Overrides survive deploys.
A new schedule applies only to the future; preview one with "rota next".
--shards and --shard-params are overridden together, and start a resize.`,
		Example: `  rota set settle --schedule "0 30 2 * * ?"` + "\n  rota set settle --restore",
		Args:    takesArgs(1, 1),
	}
	flags := cmd.Flags()
	flags.StringVar(&override.Schedule, "schedule", "", "the schedule, as an `expression`")
	flags.StringVar(&override.TimeZone, "zone", "", "time `zone`, as Asia/Shanghai or GMT+08:00")
	flags.IntVar(&override.Shards, "shards", 0, "the `number` of shards")
	flags.StringVar(&shardParams, "shard-params", "", "the shards' parameters, as a `list` like 0=beijing,1=shanghai")
	flags.StringVar(&param, "param", "", "the job's parameter, as `text`")
	flags.BoolVar(&restore, "restore", false, "drop all overrides, so that the settings in the code apply again")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if restore == slices.ContainsFunc([]string{"schedule", "zone", "shards", "shard-params", "param"}, flags.Changed) {
			return usagef(cmd, "give either settings to override or --restore")
		}
		if flags.Changed("schedule") && override.Schedule == "" || flags.Changed("zone") && override.TimeZone == "" {
			return usagef(cmd, "--schedule and --zone cannot be empty")
		}
		if flags.Changed("param") {
			override.Param = &param
		}
		if flags.Changed("shard-params") {
			params, err := job.ParseShardParams(shardParams)
			if err != nil {
				return usagef(cmd, "--shard-params: %w", err)
			}
			override.ShardParams = append([]string{}, params...) // Empty clears them, where nil would keep them.
		}
		if flags.Changed("shards") {
			return checkRange(cmd, "shards", override.Shards, job.MaxShards)
		}
		return nil
	}
	return operate(cmd, aJob, 0, func(o *operation) (err error) {
		if restore {
			err = o.client.Restore(o.ctx, o.name)
		} else {
			err = o.client.Override(o.ctx, o.name, override)
		}
		if err != nil {
			return err
		}
		j, err := o.job()
		if err != nil {
			return fmt.Errorf("the change was made, but reading it back failed: %w", err)
		}
		o.printSettings(j)
		return nil
	})
}

func (o *operation) printSettings(j *rota.JobStatus) {
	o.out.Table(settingsTable(j))
	if j.Resizing {
		o.out.Linef("")
		o.out.Linef("The job is being resized. It keeps these shards until their runs in progress have ended.")
		for _, reason := range j.Reasons {
			if reason.Kind == rota.ReasonResizeBlocked {
				o.notef("For now %s.", reason.Text)
			}
		}
	}
	if times, err := j.Spec.FireTimes(); err == nil && len(j.Spec.After) == 0 && !j.Queue {
		o.out.Linef("")
		newForecast(times, o.client.Now(), 5).print(o.out, o.client.Now())
	}
	if j.Paused {
		o.notef("The job is paused, so it will not run. To resume it: %s", o.command("resume"))
	}
}
