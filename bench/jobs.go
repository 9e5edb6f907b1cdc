package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/bench/internal/jobs"
	"github.com/rota/rota/bench/internal/replica"
)

func jobsCommand() *cobra.Command {
	var o jobs.Options
	var loads []string
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "Scheduled jobs, beside robfig/cron racing through etcd and raw etcd puts",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := wholeSeconds("window", o.Window, time.Second); err != nil {
				return err
			}
			for _, text := range loads {
				load, err := replica.ParseLoad(text)
				if err != nil {
					return err
				}
				o.Loads = append(o.Loads, load)
			}
			if o.Profiles != "" {
				if err := os.MkdirAll(o.Profiles, 0o755); err != nil {
					return err
				}
			}
			return jobs.Run(cmd.Context(), begin(cmd), o)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&loads, "loads", []string{"1x12", "100x4", "1000x1", "5000x4"}, "each is <jobs>x<shards>")
	flags.Var(someOf(&o.Systems, replica.Rota, replica.Cron, jobs.Raw), "systems", "which to run")
	flags.DurationVar(&o.Window, "window", 20*time.Second, "how long each row is measured")
	flags.StringVar(&o.Profiles, "profiles", "", "folder for one replica's CPU and heap profiles from each row")
	return cmd
}
