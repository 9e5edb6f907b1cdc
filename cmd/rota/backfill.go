package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/internal/names"
)

func backfillCommand() *cobra.Command {
	var (
		shards   typed.Shards
		from, to typed.Time
	)
	cmd := &cobra.Command{
		Use:   "backfill JOB --from TIME --to TIME",
		Short: "Make a run for each past scheduled time in a range",
		Long: `Makes a run for each past time of the current schedule in a range, oldest first,
whether or not it ran before. Each run has the ID and window of that time.
It asks for confirmation.

` + timesHelp,
		Example: "  rota backfill settle --from 2027-01-01 --to 2027-01-07 --wait",
		Args:    takesArgs(1, 1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if !from.Given() || !to.Given() {
				return usagef(cmd, "a backfill needs both --from and --to")
			}
			return nil
		},
	}
	cmd.Flags().Var(&from, "from", "the start of the range, inclusive")
	cmd.Flags().Var(&to, "to", "the end of the range, inclusive")
	cmd.Flags().Var(&shards, "shard", "only these shards, as 17 or 0-3,7")
	return operate(cmd, aJob, withWait|withYes|withJSON, func(o *operation) error {
		j, err := o.jobWith(shards)
		if err != nil {
			return err
		}
		span, err := o.between(&from, &to)
		if err != nil {
			return err
		}
		backfill := rota.Backfill{From: span.First, To: o.endOrNow(span), Shards: shards}
		if err := o.confirmBackfill(j, backfill); err != nil {
			return err
		}
		return o.request(func() (rota.Request, error) { return o.client.Backfill(o.ctx, o.name, backfill) })
	})
}

func (o *operation) confirmBackfill(j *rota.JobStatus, backfill rota.Backfill) error {
	if len(j.Spec.After) > 0 || j.Queue {
		return nil // The client refuses these, and says what to do instead.
	}
	times, err := j.Spec.FireTimes()
	if err != nil {
		return fmt.Errorf("job %q: %s", o.name, cmp.Or(j.Invalid, err.Error()))
	}
	return o.confirmf("Run %s of %q for %s from %s to %s? Runs that already succeeded will be repeated.",
		names.Shards(backfill.Shards), o.name, display.Count(times.Count(backfill.From.Add(-1), backfill.To), "scheduled time"),
		display.Time(backfill.From, times.Location()), display.Second(backfill.To, times.Location()))
}
