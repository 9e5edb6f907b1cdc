package main

import (
	"strings"

	"github.com/spf13/cobra"
)

func allCommand() *cobra.Command {
	var plot string
	cmd := &cobra.Command{
		Use:   "all",
		Short: "Every table, in about a quarter of an hour",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, args := range [][]string{
				{"jobs", "--plot", plot},
				strings.Fields("jobs --members 3 --delay 10ms --loads 1000x1 --systems rota,cron"),
				{"scale"},
				strings.Fields("failover --trials 2"),
				{"idle"},
				{"calls"},
				strings.Fields("tasks --window 5s --lead 4s"),
				{"timers"},
			} {
				part := rootCommand()
				part.SetOut(cmd.OutOrStdout())
				part.SetArgs(args)
				if err := part.ExecuteContext(cmd.Context()); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&plot, "plot", "", "an .svg or .png file for a chart of lateness against load")
	return cmd
}
