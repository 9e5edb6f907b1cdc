// Command bench measures Rota beside its peers, in one run, and prints Markdown.
//
// It runs on Linux, from its own folder, where the go command can build etcd:
//
//	go run . all
//
// or one part of that:
//
//	go run . jobs
//	go run . scale
//	go run . calls
//	go run . failover
//	go run . idle
//	go run . tasks
//	go run . timers
//
// Every row gets a fresh store on loopback with fsync on. Stores keep their data
// under TMPDIR, which should be on a real disk.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rota/rota/bench/internal/replica"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "bench", Short: "Measure Rota beside its peers", SilenceUsage: true, SilenceErrors: true}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(allCommand(), jobsCommand(), scaleCommand(), callsCommand(), failoverCommand(), idleCommand(), tasksCommand(), timersCommand(), &cobra.Command{
		Use: replica.Verb, Hidden: true, RunE: func(*cobra.Command, []string) error { return replica.Serve() },
	})
	return root
}

// begin prints the command and the machine, which a figure means nothing without.
func begin(cmd *cobra.Command) io.Writer {
	model := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
			model = cpus[0].ModelName
		}
	}
	words := []string{cmd.Name()}
	cmd.Flags().Visit(func(f *pflag.Flag) { words = append(words, "--"+f.Name, strings.Trim(f.Value.String(), "[]")) })
	out := cmd.OutOrStdout()
	_, _ = fmt.Fprintf(out, "\n`bench %s` with %s, all processes on %d cores of %s.\n",
		strings.Join(words, " "), runtime.Version(), runtime.NumCPU(), model)
	return out
}
