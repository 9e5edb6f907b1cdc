package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/job/schedule"
)

func nextCommand() *cobra.Command {
	var (
		zoneName string
		count    int
		after    typed.Time
		asJSON   bool
	)
	cmd := &cobra.Command{
		Use:     "next EXPR",
		Short:   "Show a schedule's next times, without etcd",
		Example: `  rota next "0 0 2 L * ?" --zone Asia/Shanghai`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usagef(cmd, `put the schedule in quotes, as in rota next "0 0 2 * * ?"`)
			}
			return takesArgs(1, 1)(cmd, args)
		},
		PreRunE:           func(cmd *cobra.Command, _ []string) error { return checkRange(cmd, "count", count, 100_000) },
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			zone, err := schedule.LoadZone(zoneName)
			if err != nil {
				return usagef(cmd, "--zone: %w", err)
			}
			times, err := schedule.Parse(args[0], zone)
			if err != nil {
				return exitError{exitUsage, err}
			}
			from := time.Now()
			if span, err := after.Span(times.Location(), typed.Latest, from); err != nil {
				return exitError{exitUsage, err}
			} else if after.Given() {
				from = span.Last
			}
			out, coming := display.New(cmd.OutOrStdout()), newForecast(times, from, count)
			if asJSON {
				err = out.JSON(coming)
			} else {
				coming.print(out, time.Now())
			}
			return errors.Join(err, out.Flush())
		},
	}
	cmd.Flags().StringVar(&zoneName, "zone", "UTC", "time `zone`, as Asia/Shanghai or GMT+08:00")
	cmd.Flags().IntVar(&count, "count", 5, "how many times to show")
	cmd.Flags().Var(&after, "after", "show the times after this time or day (default now)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// forecast is a schedule's next times.
type forecast struct {
	Kind        schedule.Kind `json:"kind"`
	Zone        string        `json:"zone"`
	Description string        `json:"description"`
	Fires       []time.Time   `json:"fires"`
}

func newForecast(times *schedule.Schedule, after time.Time, count int) forecast {
	f := forecast{times.Kind(), times.Location().String(), describeSchedule(times, after), []time.Time{}}
	for at := times.Next(after); !at.IsZero() && len(f.Fires) < count; at = times.Next(at) {
		f.Fires = append(f.Fires, at)
	}
	return f
}

func describeSchedule(times *schedule.Schedule, after time.Time) string {
	first := times.Next(after)
	switch kind := times.Kind(); {
	case kind == schedule.Manual:
		return "It runs only when triggered."
	case first.IsZero():
		return "It has no scheduled times left."
	case kind == schedule.At:
		return "It runs once."
	case kind == schedule.Delay:
		return "It runs a fixed time after each run ends. These times assume that runs take no time."
	case kind == schedule.Every:
		return "It runs at a fixed rate, counted from the Unix epoch whatever the zone."
	}
	var days, runs int
	for _, days = range []int{1, 7, 365} {
		runs = times.Count(after, after.AddDate(0, 0, days))
		if runs > 1 {
			break
		}
	}
	return fmt.Sprintf("It runs by the calendar of %s, %s within %s.", times.Location(), display.Count(runs, "time"), display.Count(days, "day"))
}

func (f forecast) print(out *display.Printer, now time.Time) {
	out.Linef("%s", f.Description)
	for _, at := range f.Fires {
		out.Linef("  %s  %s  %s", at.Format("Mon"), display.Time(at, at.Location()), display.Relative(at, now))
	}
}
