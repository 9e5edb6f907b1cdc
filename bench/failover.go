package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/bench/internal/failover"
	"github.com/rota/rota/bench/internal/replica"
)

// maxWork leaves a shard half of each second to catch up in.
const maxWork = 500 * time.Millisecond

func failoverCommand() *cobra.Command {
	var o failover.Options
	var load string
	cmd := &cobra.Command{
		Use:   "failover",
		Short: "kill -9 of the leader, and replacing every replica in turn",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.Work < time.Millisecond || o.Work > maxWork {
				return fmt.Errorf("--work: %v is not between 1ms and %v", o.Work, maxWork)
			}
			o.Load, err = replica.ParseLoad(load)
			if err := cmp.Or(err, atLeast("trials", o.Trials, 1), wholeSeconds("ttl", o.LeaseTTL, 3*time.Second)); err != nil {
				return err
			}
			return failover.Run(cmd.Context(), begin(cmd), o)
		},
	}
	flags := cmd.Flags()
	flags.Var(someOf(&o.Scenarios, failover.Kill, failover.Replace), "scenarios", "which to run")
	flags.StringVar(&load, "load", "100x4", "<jobs>x<shards>")
	flags.DurationVar(&o.LeaseTTL, "ttl", 10*time.Second, "the nodes' LeaseTTL")
	flags.DurationVar(&o.Work, "work", 50*time.Millisecond, "how long a handler takes")
	flags.IntVar(&o.Trials, "trials", 5, "rows in each table")
	return cmd
}
