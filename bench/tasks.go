package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/bench/internal/replica"
	"github.com/rota/rota/bench/internal/tasks"
)

func tasksCommand() *cobra.Command {
	o := tasks.Options{Scenarios: []tasks.Scenario{tasks.Submit, tasks.Burst, tasks.Steady}}
	cmd := &cobra.Command{
		Use:   "tasks",
		Short: "Delayed tasks, beside River on PostgreSQL and asynq on Redis",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := cmp.Or(
				atLeast("workers", o.Workers, 1), atLeast("payload", o.Payload, 0),
				atLeast("burst", o.Burst, 1), atLeast("rate", o.Rate, 1), atLeast("backlog", o.Backlog, 1),
				atLeast("window", o.Window, time.Second), atLeast("lead", o.Lead, time.Second),
				wholeSeconds("ttl", o.LeaseTTL, 3*time.Second),
			)
			if err != nil {
				return err
			}
			return tasks.Run(cmd.Context(), begin(cmd), o)
		},
	}
	flags := cmd.Flags()
	flags.Var(someOf(&o.Scenarios, tasks.Submit, tasks.Burst, tasks.Steady, tasks.Pending, tasks.Takeover, tasks.Overdue),
		"scenarios", "which to run; pending, takeover and overdue hold the backlog, and are slow")
	flags.Var(someOf(&o.Systems, replica.Rota, replica.River, replica.Asynq), "systems", "which to run")
	flags.IntVar(&o.Workers, "workers", 1000, "handlers at once on each replica")
	flags.IntVar(&o.Payload, "payload", 64, "bytes in each task's parameter")
	flags.IntVar(&o.Burst, "burst", 20_000, "tasks due in one instant")
	flags.IntVar(&o.Rate, "rate", 1000, "tasks due a second")
	flags.IntVar(&o.Backlog, "backlog", 1_000_000, "tasks pending or overdue, and the most to submit")
	flags.DurationVar(&o.Window, "window", 10*time.Second, "how long submitting, the steady rate and idling are measured")
	flags.DurationVar(&o.Lead, "lead", 15*time.Second, "time from submitting to the first due time; River, which schedules every 5s, needs most of it")
	flags.DurationVar(&o.LeaseTTL, "ttl", 10*time.Second, "Rota's LeaseTTL")
	return cmd
}
