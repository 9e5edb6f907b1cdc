package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/bench/internal/idle"
)

func idleCommand() *cobra.Command {
	var o idle.Options
	cmd := &cobra.Command{
		Use:   "idle",
		Short: "What idle nodes cost etcd, with and without passwords",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmp.Or(atLeast("nodes", o.Nodes, 1), atLeast("members", o.Members, 1), atLeast("window", o.Window, time.Second)); err != nil {
				return err
			}
			return idle.Run(cmd.Context(), begin(cmd), o)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&o.Nodes, "nodes", 50, "how many nodes")
	flags.IntVar(&o.Members, "members", 1, "how many etcd members")
	flags.DurationVar(&o.Window, "window", 20*time.Second, "how long to measure")
	return cmd
}
