package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
	"github.com/rota/rota/cmd/rota/internal/display"
	"github.com/rota/rota/internal/cmdline"
)

// operation is one call of a command that works through rota.Client.
type operation struct {
	ctx    context.Context
	cmd    *cobra.Command
	client *rota.Client
	out    *display.Printer
	// name is the first argument, if any: a job, a queue or a node.
	name string

	json, yes, wait bool
	timeout         time.Duration
	// known keeps the job once job has read it.
	known *rota.JobStatus
}

// sharedFlags picks the flags that a command has in common with others.
type sharedFlags int

const (
	withJSON sharedFlags = 1 << iota
	withYes
	withWait
)

// operate makes cmd connect and call run. Its first argument names a subject.
func operate(cmd *cobra.Command, of subject, shared sharedFlags, run func(*operation) error) *cobra.Command {
	o, flags := &operation{cmd: cmd}, cmd.Flags()
	flags.SortFlags = false // The command's own flags come before the connection flags.
	if shared&withWait != 0 {
		flags.BoolVar(&o.wait, "wait", false, "show progress, and exit with the result")
		flags.DurationVar(&o.timeout, "timeout", 0, "wait, but only this long; the work continues")
	}
	if shared&withYes != 0 {
		flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask for confirmation")
	}
	if shared&withJSON != 0 {
		flags.BoolVar(&o.json, "json", false, "print JSON")
	}
	conn := connectionFlags(cmd)
	addCompletion(cmd, conn, of)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Changed("timeout") && o.timeout <= 0 {
			return usagef(cmd, "--timeout %v is not positive", o.timeout)
		}
		client, closeClient, err := conn.client(cmd.Context())
		if err != nil {
			return err
		}
		defer closeClient()
		o.ctx, o.client, o.out = rota.WithActor(cmd.Context(), ""), client, display.New(cmd.OutOrStdout())
		o.wait = o.wait || o.timeout > 0
		if len(args) > 0 {
			o.name = args[0]
		}
		err = run(o)
		if errors.Is(err, rota.ErrNotFound) && len(args) > 0 {
			err = cmp.Or(o.notFoundError(of), err)
		}
		return errors.Join(err, o.out.Flush())
	}
	return cmd
}

// takesArgs accepts from least to most arguments.
func takesArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usagef(cmd, "an argument is missing: rota %s", cmd.Use)
		case len(args) > most:
			return usagef(cmd, "%q is one argument too many: rota %s", args[most], cmd.Use)
		case slices.Contains(args, ""):
			return usagef(cmd, "an argument is empty")
		}
		return nil
	}
}

// job reads the job that the command is about, once.
func (o *operation) job() (*rota.JobStatus, error) {
	if o.known == nil {
		status, err := o.client.Job(o.ctx, o.name)
		if err != nil {
			return nil, err
		}
		o.known = &status
	}
	return o.known, nil
}

// notef prints a note for the user on stderr, so that stdout holds only the answer.
func (o *operation) notef(format string, args ...any) {
	_ = o.out.Flush() // The last flush reports a failure again.
	o.cmd.PrintErrln(display.Safe(fmt.Sprintf(format, args...)))
}

// printRows writes a list as JSON or as a table. It calls none for an empty one.
func printRows[T any](o *operation, items []T, none func(), table *display.Table, row func(*T) []string) error {
	if len(items) == 0 {
		items = []T{}
		none()
	}
	if o.json {
		return o.out.JSON(items)
	}
	for i := range items {
		table.Add(row(&items[i])...)
	}
	if len(items) > 0 {
		o.out.Table(table)
	}
	return nil
}

// command returns a rota command line for this operation's subject, for the user to paste.
func (o *operation) command(subcommand string, flags ...string) string {
	return o.withConnectionFlags(cmdline.Write(o.client.Namespace(), subcommand, o.name, flags...))
}

// withConnectionFlags gives a command the connection flags of this one, so that it reaches
// the same etcd and namespace when pasted. It leaves out the password.
func (o *operation) withConnectionFlags(command string) string {
	var flags []string
	for _, name := range connectionFlagNames {
		flag := o.cmd.Flag(name)
		value := flag.Value.String()
		switch name {
		case "password":
			continue
		case "user":
			value, _, _ = strings.Cut(value, ":")
		case "namespace":
			// Commands already name every namespace except the default. That one must be named only if
			// ROTA_NAMESPACE is set.
			if o.client.Namespace() != cmdline.DefaultNamespace || os.Getenv(variableFor(name)) == "" {
				continue
			}
		}
		if flag.Changed {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	return cmdline.AddFlags(command, flags...)
}
