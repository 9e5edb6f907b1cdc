// Command rota is Rota's command line; docs/cli.md is its manual. The commands that inspect and
// control a namespace are thin wrappers around rota.Client.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/rota/rota/cmd/rota/internal/display"
)

// duplicateSignalWindow is how long after the first signal another counts as a copy of it. A
// wrapper such as timeout or tini passes on a signal that this process has also received directly.
const duplicateSignalWindow = 500 * time.Millisecond

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to clean up; a second ends the process.
	context.AfterFunc(ctx, func() { time.AfterFunc(duplicateSignalWindow, stop) })
	cmd, err := rootCommand().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	code, message := exitCode(ctx, cmd, err), strings.TrimPrefix(err.Error(), "rota: ")
	if code == exitInterrupted {
		message = "interrupted"
	}
	fmt.Fprintln(os.Stderr, "rota:", display.SafeLines(message))
	os.Exit(code)
}

// surviveClosedOutput is for commands that have work to finish. Go ends a program that writes to a
// closed stdout or stderr, and Ctrl-C or TERM often ends a reader such as tee first.
func surviveClosedOutput() {
	// It is caught and not ignored, because child processes would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "rota",
		Short: "Sharded scheduled jobs on etcd",
		Long: `Sharded scheduled jobs on etcd. When a run is missing:

  rota why settle
  rota rerun settle --shard 17 --wait

` + exitCodesHelp,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	cobra.EnableCommandSorting = false
	root.SetFlagErrorFunc(usageError)
	addGroup(root, "Inspect",
		whyCommand(),
		jobsCommand(),
		shardsCommand(),
		runsCommand(),
		windowsCommand(),
		nodesCommand(),
		auditCommand(),
		doctorCommand(),
		dumpCommand(),
		nextCommand(),
	)
	addGroup(root, "Run",
		rerunCommand(),
		dismissCommand(),
		triggerCommand(),
		backfillCommand(),
		killCommand(),
		tasksCommand(),
	)
	addGroup(root, "Control",
		pauseCommand(),
		resumeCommand(),
		setCommand(),
		drainCommand(),
		undrainCommand(),
		resetCommand(),
		deleteCommand(),
	)
	addGroup(root, "Serve and set up",
		consoleCommand(),
		agentCommand(),
		monitorCommand(),
		importCommand(),
		demoCommand(),
		devCommand(),
	)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, subcommand := range commands {
		subcommand.GroupID = title
	}
	root.AddCommand(commands...)
}
