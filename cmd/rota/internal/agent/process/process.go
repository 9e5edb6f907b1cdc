// Package process runs a command so that nothing it starts outlives the call, or this
// process however that dies.
//
// On Linux each command has a guard: a copy of this program that is the command's parent
// and adopts its orphans, so that every descendant stays below it. On other Unix systems
// only the command's process group is in reach. Windows has job objects.
package process

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// outputWait is how long a command's children may go on writing after it has exited.
const outputWait = 1500 * time.Millisecond

// Result is how a command ended.
type Result struct {
	// Err is nil if it exited with 0 and was not cancelled. One that was cancelled has
	// failed whatever its status, since TERM handlers often exit with 0.
	Err error
	// Signalled means that somebody else seems to have sent it TERM or INT. It is false
	// for a command that ignores the signal and succeeds.
	Signalled bool
}

// Run runs cmd, of which it uses Path, Args, Env and Dir, and copies stdout and stderr
// to out. When ctx ends, the processes get TERM, and KILL after the time that grace returns.
func Run(ctx context.Context, cmd *exec.Cmd, out io.Writer, grace func() time.Duration) Result {
	if ctx.Err() != nil {
		return Result{Err: ctx.Err()}
	}
	if cmd.Err != nil {
		return Result{Err: cmd.Err}
	}
	// A start in a missing folder would blame the program.
	if _, err := os.Stat(cmp.Or(cmd.Dir, ".")); err != nil {
		return Result{Err: err}
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return Result{Err: err}
	}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(out, reader)
	}()
	defer func() {
		// A process that is out of reach may hold the pipe open.
		await(nil, outputWait, copied)
		_ = reader.Close()
		<-copied
	}()
	tree, err := start(cmd, writer)
	_ = writer.Close()
	if err != nil {
		return Result{Err: err}
	}
	select {
	case <-tree.exited:
		await(ctx.Done(), outputWait, copied)
		return tree.kill()
	case <-ctx.Done():
		tree.terminate()
		await(nil, grace(), tree.empty, copied)
		tree.kill()
		return Result{Err: ctx.Err()}
	}
}

// await waits for all the events, but no longer than until cancel or the limit.
func await(cancel <-chan struct{}, limit time.Duration, events ...<-chan struct{}) {
	timeout := time.After(limit)
	for _, event := range events {
		select {
		case <-event:
		case <-cancel:
			return
		case <-timeout:
			return
		}
	}
}

// endedByStopSignal also knows the status that shells and the JVM give for one: 128 more
// than its number.
func endedByStopSignal(status syscall.WaitStatus) bool {
	signal := syscall.Signal(status.ExitStatus() - 128)
	if status.Signaled() {
		signal = status.Signal()
	}
	return signal == syscall.SIGTERM || signal == syscall.SIGINT
}
