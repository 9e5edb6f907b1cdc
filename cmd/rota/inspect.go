package main

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
)

func auditCommand() *cobra.Command {
	const kept = 1000
	var limit int
	cmd := &cobra.Command{
		Use:     "audit [NAME]",
		Short:   "List what operators have done, newest first",
		Long:    "Lists the last 1,000 actions, or those of them on one job, queue or node.",
		Args:    takesArgs(0, 1),
		PreRunE: func(cmd *cobra.Command, _ []string) error { return checkRange(cmd, "limit", limit, kept) },
	}
	cmd.Flags().IntVar(&limit, "limit", 50, "how many to show")
	return operate(cmd, aJob, withJSON, func(o *operation) error {
		trail, err := o.client.Audit(o.ctx)
		if err != nil {
			return err
		}
		none := o.emptyNotice("actions on record")
		if o.name != "" && len(trail) > 0 {
			var targets []string
			for _, entry := range trail {
				targets = append(targets, entry.Target)
			}
			slices.Sort(targets)
			none = func() {
				o.notef("No action on %q is on record.%s", o.name, suggest("target", o.name, slices.Compact(targets)))
			}
			trail = slices.DeleteFunc(trail, func(e rota.AuditEntry) bool { return e.Target != o.name })
		}
		if len(trail) > limit {
			defer o.notef("There are older actions; see --limit.")
		}
		table := display.NewTable("TIME", "ACTOR", "ACTION", "TARGET", "DETAIL")
		return printRows(o, trail[:min(limit, len(trail))], none, table, func(e *rota.AuditEntry) []string {
			return []string{display.Second(e.At, time.UTC), e.Actor, e.Action, e.Target, e.Detail}
		})
	})
}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check etcd, the nodes and the jobs",
		Long:  "Checks etcd, the nodes, their clocks and the jobs. It exits 4 if it finds a problem,\nand 0 if it has only warnings.",
		Args:  takesArgs(0, 0),
	}
	return operate(cmd, noSubject, withJSON, func(o *operation) error {
		checks, err := o.client.Doctor(o.ctx)
		if err != nil {
			return err
		}
		if o.json {
			err = o.out.JSON(checks)
		} else {
			o.printChecks(checks)
		}
		problems := slices.DeleteFunc(checks, func(c rota.Check) bool { return c.Level != rota.LevelProblem })
		if len(problems) == 0 {
			return err
		}
		var hint string
		if names, err := aJob.names(o.ctx, o.client); err == nil && len(names) == 0 {
			hint = " It has no jobs." + o.otherNamespaces()
		}
		return exitf(exitBadResult, "found %s in namespace %q.%s", display.Count(len(problems), "problem"), o.client.Namespace(), hint)
	})
}

func (o *operation) printChecks(checks []rota.Check) {
	width := 0
	for _, check := range checks {
		width = max(width, len(check.Name))
	}
	for _, check := range checks {
		level, name := string(check.Level), check.Name
		if check.Level != rota.LevelOK {
			level = strings.ToUpper(level)
		}
		for line := range strings.Lines(check.Text + "\n" + check.Advice) {
			o.out.Linef("%-7s  %-*s  %s", level, width, name, strings.TrimSuffix(line, "\n"))
			level, name = "", ""
		}
	}
}

func dumpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump",
		Short: "Print every key of the namespace",
		Long: `Prints each key and its value on one line; with --json, as one object a line. It
reads a page at a time, so it is not a backup. It includes parameters and errors.`,
		Args: takesArgs(0, 0),
	}
	return operate(cmd, noSubject, withJSON, func(o *operation) error {
		// The client's own 30 s are too short for millions of tasks, or for a pager.
		ctx, cancel := context.WithTimeout(o.ctx, time.Hour)
		defer cancel()
		var failure error
		empty := true
		err := o.client.Dump(ctx, func(key string, value []byte) {
			empty = false
			if o.json {
				failure = cmp.Or(failure, o.out.JSON(dumped(key, value)))
			} else {
				o.out.Linef("%s %s", key, value)
			}
		})
		if err == nil && empty {
			o.emptyNotice("keys")()
		}
		return cmp.Or(err, failure)
	})
}

// dumpedKey has Text in place of a Value that is not JSON.
type dumpedKey struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
	Text  string          `json:"text,omitempty"`
}

func dumped(key string, value []byte) dumpedKey {
	if json.Valid(value) {
		return dumpedKey{Key: key, Value: value}
	}
	return dumpedKey{Key: key, Text: string(value)}
}
