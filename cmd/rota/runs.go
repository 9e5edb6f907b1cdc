package main

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/job"
)

// maxRuns bounds --limit.
const maxRuns = 10_000_000

func runsCommand() *cobra.Command {
	var (
		filter   rota.RunFilter
		shards   typed.Shards
		from, to typed.Time
		outcomes []string
		limit    int
	)
	known := []string{string(job.Succeeded), string(job.Failed), string(job.Lost), string(job.Missed)}
	cmd := &cobra.Command{
		Use:     "runs [JOB]",
		Short:   "List past and skipped runs, newest first",
		Long:    "Lists the history of one job, or of all jobs with times in UTC.\n\n" + timesHelp,
		Example: "  rota runs --outcome failed,lost\n  rota runs settle --shard 17 --from 2027-01-01",
		Args:    takesArgs(0, 1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			for _, outcome := range outcomes {
				outcome = strings.ToLower(strings.TrimSpace(outcome))
				if !slices.Contains(known, outcome) {
					return usagef(cmd, "--outcome %q is not one of %s", outcome, strings.Join(known, ", "))
				}
				filter.Outcomes = append(filter.Outcomes, job.Outcome(outcome))
			}
			return checkRange(cmd, "limit", limit, maxRuns)
		},
	}
	cmd.Flags().Var(&shards, "shard", "only these shards, as 17 or 0-3,7")
	cmd.Flags().StringSliceVar(&outcomes, "outcome", nil, "only this `list` of "+strings.Join(known, ", "))
	cmd.Flags().Var(&from, "from", "only runs scheduled from this time on")
	cmd.Flags().Var(&to, "to", "only runs scheduled up to this time")
	cmd.Flags().IntVar(&limit, "limit", 50, "how many to show")
	completeWith(cmd, "outcome", known...)
	return operate(cmd, aJob, withJSON, func(o *operation) error {
		zone, err := o.zone()
		if err != nil {
			return err
		}
		span, err := o.between(&from, &to)
		if err != nil {
			return err
		}
		filter.Job, filter.Shard, filter.From, filter.To, filter.Limit = o.name, shards.Only(), span.First, span.Last, limit+1
		if len(shards) > 1 {
			filter.Limit = maxRuns // The client filters by one shard only.
		}
		runs, err := o.client.Runs(o.ctx, filter)
		if err != nil {
			return err
		}
		runs = slices.DeleteFunc(runs, func(r rota.RunRecord) bool { return len(shards) > 0 && !shards.Has(r.Shard) })
		if len(runs) > limit {
			defer o.notef("There are older runs; see --limit.")
		}
		none := o.emptyNotice("matching runs in its history")
		if o.name != "" {
			none = func() { o.notef("The history of %q has no matching runs.", o.name) }
		}
		return o.printRuns(runs[:min(limit, len(runs))], zone, none)
	})
}

func checkRange(cmd *cobra.Command, flag string, value, most int) error {
	if value < 1 || value > most {
		return usagef(cmd, "--%s %d is not between 1 and %d", flag, value, most)
	}
	return nil
}

func (o *operation) printRuns(runs []rota.RunRecord, zone *time.Location, none func()) error {
	table := display.NewTable("JOB", "SCHEDULED", "SHARD", "OUTCOME", "CAUSE", "NODE", "LATE", "TOOK", "ERROR")
	return printRows(o, runs, none, table, func(r *rota.RunRecord) []string {
		var name, late, took string
		if o.name == "" {
			name = r.Job
		}
		if r.Late > 0 {
			late = display.Duration(r.Late)
		}
		if !r.Started.IsZero() {
			took = display.Duration(r.Took)
		}
		outcome := string(r.Outcome)
		if r.Fires > 1 {
			outcome += ", " + display.Count(r.Fires, "scheduled time")
		}
		if r.Attempts > 1 {
			outcome += ", attempt " + strconv.Itoa(r.Attempts)
		}
		if r.Mended {
			outcome += ", fixed by a rerun"
		} else if r.Closed {
			outcome += ", closed"
		}
		return []string{
			name, display.Time(r.ScheduledAt, zone), strconv.Itoa(r.Shard), outcome, string(r.Cause), r.Node, late, took, display.Brief(r.Error),
		}
	})
}
