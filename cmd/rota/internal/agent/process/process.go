// Package process runs a command so that nothing it starts outlives the call. That holds even if
// this process is killed.
//
// On Linux each command has a guard: a copy of this program that is the command's parent and adopts
// its orphans, so that every descendant stays below it. On other Unix systems only the command's
// process group can be ended. Windows has job objects.
package process

import (
	"bytes"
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

// maxPipe is the most that a pipe can hold, unless root has raised the limit.
const maxPipe = 1 << 20

// Result is how a command ended.
type Result struct {
	// Err is nil if it exited with 0 and was not cancelled. One that was cancelled has
	// failed whatever its status, since TERM handlers often exit with 0.
	Err error
	// Signalled means that somebody else seems to have sent it TERM or INT. It is false
	// for a command that ignores the signal and succeeds.
	Signalled bool
}

// Stop says how a command is stopped, by Run or by somebody else.
type Stop struct {
	// Grace returns the time from TERM to KILL.
	Grace func() time.Duration
	// Stopping is closed when this process is told to stop.
	Stopping <-chan struct{}
	// Lag is how long after a command's end a signal for all processes may reach its guard.
	// Run waits for that if the command has failed, or this process is stopping.
	Lag time.Duration
}

// Begun reports whether this process has been told to stop.
func (s Stop) Begun() bool {
	select {
	case <-s.Stopping:
		return true
	default:
		return false
	}
}

// Run runs cmd, of which it uses Path, Args, Env and Dir, and copies stdout and stderr
// to out. When ctx ends, the processes get TERM, and then KILL.
func Run(ctx context.Context, cmd *exec.Cmd, out io.Writer, stop Stop) Result {
	if ctx.Err() != nil {
		return Result{Err: ctx.Err()}
	}
	if cmd.Err != nil {
		return Result{Err: cmd.Err}
	}
	// Otherwise the error for a missing folder would say that the program is missing.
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
	defer finishCopy(out, reader, copied)
	tree, err := start(cmd, writer)
	_ = writer.Close()
	if err != nil {
		return Result{Err: err}
	}
	select {
	case <-tree.exited:
		await(ctx.Done(), outputWait, copied)
		if tree.failed || stop.Begun() {
			await(ctx.Done(), stop.Lag, tree.empty)
		}
		return tree.kill()
	case <-ctx.Done():
		tree.terminate()
		await(nil, stop.Grace(), tree.empty, copied)
		tree.kill()
		return Result{Err: ctx.Err()}
	}
}

// finishCopy passes on what is left in the pipe, and closes it. The wait for the pipe's end is
// limited, since a process that could not be killed may hold it open.
func finishCopy(out io.Writer, reader *os.File, copied <-chan struct{}) {
	if reader.SetReadDeadline(time.Now()) != nil { // Windows has none for pipes.
		await(nil, outputWait, copied)
		_ = reader.Close()
		<-copied
		return
	}
	// The rest is read before it is written, so that a slow out cannot use up the wait.
	<-copied
	_ = reader.SetReadDeadline(time.Now().Add(outputWait))
	rest, _ := io.ReadAll(io.LimitReader(reader, maxPipe))
	_ = reader.Close()
	_, _ = io.Copy(out, bytes.NewReader(rest))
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

// endedByStopSignal reports whether TERM or INT ended a process. It also accepts the exit status
// that shells and the JVM use for a signal: 128 plus its number.
func endedByStopSignal(status syscall.WaitStatus) bool {
	signal := syscall.Signal(status.ExitStatus() - 128)
	if status.Signaled() {
		signal = status.Signal()
	}
	return signal == syscall.SIGTERM || signal == syscall.SIGINT
}
