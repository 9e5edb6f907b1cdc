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
		Short: "Say what happened to a fire, and what to do",
		Long: `Says what became of the job's latest fire on each shard, worst first, with the
command that fixes it. For a follow-up it shows what the fire is waiting for. For
a queue it says which tasks have failed, are stuck or are overdue.

` + timesHelp,
		Example: "  rota why settle\n  rota why settle --shard 17 --at 02:00",
		Args:    takesArgs(1, 1),
	}
	cmd.Flags().Var(&shards, "shard", "only what concerns these shards, as 17 or 0-3,7")
	cmd.Flags().Var(&at, "at", "the last fire up to this time (default the latest)")
	return operate(cmd, aJob, withJSON, func(o *operation) error {
		span, err := o.span(&at, typed.Latest, o.client.Now())
		if err != nil {
			return err
		}
		e, err := o.client.Why(o.ctx, o.name, rota.Question{At: o.lastSoFar(span), Shard: shards.Only()})
		if err != nil {
			return err
		}
		if len(shards) > 1 {
			if e.Findings = findingsFor(shards, e.Findings); len(e.Findings) == 0 {
				return exitf(exitNotFound, "that fire of %q had none of %s", o.name, names.Shards(shards))
			}
		}
		for _, findings := range [][]rota.Finding{e.Findings, e.Notes} {
			for i, f := range findings {
				if f.Command != "" {
					findings[i].Command = o.connected(f.Command)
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
		o.out.Linef("%s, the fire at %s (%s)", e.Job, display.Time(e.At, e.At.Location()), display.Relative(e.At, o.client.Now()))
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
			state += ", " + names.Shards(up.Missing) + " to come"
		}
		if up.Verdict != rota.VerdictSucceeded && !e.At.IsZero() {
			state += "  ◀ the fire waits here"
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
		if branch = "├─▶"; i == len(e.Followers)-1 {
			branch = "└─▶"
		}
		o.out.Linef("  %s %s", branch, follower)
	}
}
