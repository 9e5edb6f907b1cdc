package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rota/rota"
)

// Scripts depend on these numbers; docs/cli.md lists them.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitNotFound    = 3
	exitBadResult   = 4
	exitUnconfirmed = 5
	exitTimedOut    = 6
	// exitInterrupted is what shells report for Ctrl-C.
	exitInterrupted = 130
)

const exitCodesHelp = `Exit codes:
  0  done
  1  etcd or the action failed
  2  the command line is wrong
  3  no such job, queue, shard, run, node or task
  4  a run that was waited for failed, or doctor found a problem
  5  not confirmed, so nothing was changed
  6  --timeout passed, and the work continues`

// exitError is an error with an exit code of its own.
type exitError struct {
	code int
	error
}

func exitf(code int, format string, args ...any) error {
	return exitError{code, fmt.Errorf(format, args...)}
}

func usageError(cmd *cobra.Command, err error) error {
	return exitf(exitUsage, "%w; see %s --help", err, cmd.CommandPath())
}

func usagef(cmd *cobra.Command, format string, args ...any) error {
	return usageError(cmd, fmt.Errorf(format, args...))
}

// exitCode classifies the error with which a command ended.
func exitCode(ctx context.Context, cmd *cobra.Command, err error) int {
	var coded exitError
	switch {
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.As(err, &coded):
		return coded.code
	case errors.Is(err, rota.ErrNotFound):
		return exitNotFound
	case !cmd.HasParent():
		return exitUsage // No subcommand was found.
	default:
		return exitFailed
	}
}
