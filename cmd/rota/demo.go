package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/cmd/rota/internal/demo"
	"github.com/rota/rota/console"
)

func demoCommand() *cobra.Command {
	var duration time.Duration
	var consoleAddress string
	var stay bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch three replicas share a job and survive a crash",
		Long: `Starts an etcd and three replica processes, shows who runs which shard, kills
the leader in mid-run, adds a replica, and counts the runs due, done, lost and
repeated. It exits 0 only if no run was lost.

It prints a link to the console, where you can watch too. The console is read-only
until the runs have been counted. With --stay you can then use its actions.

It needs nothing installed and leaves nothing behind.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if duration < demo.MinDuration {
				return fmt.Errorf("--duration %v is too short to show a failover; give it at least %v", duration, demo.MinDuration)
			}
			config := demo.Config{Duration: duration, Stay: stay, Out: cmd.OutOrStdout(), ChildArgs: []string{"demo", "child"}}
			if consoleAddress != "" {
				config.Console = func(endpoint, namespace string, role func() console.Role) (string, func(), error) {
					return localConsole(consoleAddress, endpoint, namespace, role)
				}
			}
			return demo.Run(cmd.Context(), config)
		},
	}
	cmd.Flags().DurationVar(&duration, "duration", 20*time.Second, fmt.Sprintf("how long to run, at least %v", demo.MinDuration))
	cmd.Flags().BoolVar(&stay, "stay", false, "after the count, keep the replicas and the console running until Ctrl-C")
	consoleFlag(cmd, &consoleAddress)
	cmd.AddCommand(&cobra.Command{
		Use:    "child",
		Hidden: true,
		RunE:   func(_ *cobra.Command, args []string) error { return demo.Child(args) },
	})
	// The only subcommand is hidden, so help should not offer one.
	cmd.SetUsageTemplate("Usage:\n  {{.UseLine}}\n\nFlags:\n{{.LocalFlags.FlagUsages}}")
	return cmd
}
