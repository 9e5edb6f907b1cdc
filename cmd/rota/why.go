package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/cmd/rota/internal/typed"
	"github.com/rota/rota/internal/names"
)

func whyCommand() *cobra.Command {
	var (
		shards typed.Shards
		at     typed.Time
	)
	cmd := &cobra.Command{
		Use:   "why JOB",
		Short: "Explain what happened to a run, and what to do",
		Long: `Explains what happened on each shard at the job's latest scheduled time, worst
first, and prints the command that fixes it. For a follow-up it shows which
upstream job it waits for. For a queue it lists failed, stuck and overdue tasks.

` + timesHelp,
		Example: "  rota why settle\n  rota why settle --shard 17 --at 02:00",
		Args:    takesArgs(1, 1),
	}
	cmd.Flags().Var(&shards, "shard", "only what concerns these shards, as 17 or 0-3,7")
	cmd.Flags().Var(&at, "at", "the last scheduled time up to this time (default the latest)")
	return operate(cmd, aJob, withJSON, func(o *operation) error {
		span, err := o.span(&at, typed.Latest, o.client.Now())
		if err != nil {
			return err
		}
		e, err := o.client.Why(o.ctx, o.name, rota.Question{At: o.endOrNow(span), Shard: shards.Only()})
		if err != nil {
			return err
		}
		if len(shards) > 1 {
			e.Findings = findingsFor(shards, e.Findings)
			if len(e.Findings) == 0 {
				return exitf(exitNotFound, "job %q did not have %s at that time", o.name, names.Shards(shards))
			}
		}
		for _, findings := range [][]rota.Finding{e.Findings, e.Notes} {
			for i, f := range findings {
				if f.Command != "" {
					findings[i].Command = o.withConnectionFlags(f.Command)
				}
			}
		}
		if o.json {
			return o.out.JSON(e)
		}
		o.printExplanation(&e)
		return nil
	})
}

// findingsFor keeps the findings that concern any of the shards, or the whole job.
func findingsFor(shards typed.Shards, findings []rota.Finding) []rota.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f rota.Finding) bool {
		return len(shards) > 0 && len(f.Shards) > 0 && !slices.ContainsFunc(f.Shards, shards.Has)
	})
}

func (o *operation) printExplanation(e *rota.Explanation) {
	if e.At.IsZero() {
		o.out.Linef("%s", e.Job)
	} else {
		o.out.Linef("%s, the run scheduled at %s (%s)", e.Job, display.Time(e.At, e.At.Location()), display.Relative(e.At, o.client.Now()))
	}
	o.out.Linef("Health: %s", e.Health)
	if len(e.Upstreams)+len(e.Followers) > 0 {
		o.out.Linef("")
		o.printGraph(e)
	}
	for _, f := range e.Findings {
		title := strings.ToUpper(string(f.Verdict))
		if len(f.Shards) > 0 {
			title += ": " + names.Shards(f.Shards)
		}
		o.printFinding(title, f)
	}
	for _, f := range e.Notes {
		o.printFinding("NOTE", f)
	}
}

func (o *operation) printFinding(title string, f rota.Finding) {
	o.out.Linef("")
	o.out.Linef("%s", title)
	o.out.Text("  ", f.Text)
	o.out.Text("  ", f.Advice)
	if f.Command != "" {
		o.out.Linef("    %s", f.Command)
	}
}

// printGraph draws the job below its upstreams and above its followers.
func (o *operation) printGraph(e *rota.Explanation) {
	branch, self := "┌─", e.Job
	for _, up := range e.Upstreams {
		state := string(up.Verdict)
		if len(up.Failed) > 0 {
			state += " on " + names.Shards(up.Failed)
		}
		if len(up.Missing) > 0 {
			state += ", " + names.Shards(up.Missing) + " not finished"
		}
		if up.Verdict != rota.VerdictSucceeded && !e.At.IsZero() {
			state += "  ◀ waiting for this job"
		}
		o.out.Linef("  %s %s: %s", branch, up.Job, state)
		branch = "├─"
	}
	if len(e.Upstreams) > 0 {
		o.out.Linef("  ▼")
	}
	if len(e.Findings) > 0 {
		self += ": " + string(e.Findings[0].Verdict)
	}
	o.out.Linef("  %s", self)
	for i, follower := range e.Followers {
		branch = "├─▶"
		if i == len(e.Followers)-1 {
			branch = "└─▶"
		}
		o.out.Linef("  %s %s", branch, follower)
	}
}
