package process

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// self still works after an upgrade has replaced the program's file.
	self = "/proc/self/exe"
	// guardName has no "rota" in it, so that "pkill -9 -f rota" spares the guards.
	guardName = "job-guard"
)

// request is the first thing on a guard's input. After it a byte asks for TERM, and the
// input's end for KILL.
type request struct {
	Path, Dir string
	Args, Env []string
}

// report is sent twice: when the command has ended, and when all its descendants have.
type report struct {
	StartError string
	Status     syscall.WaitStatus
	// Signalled means that the guard got TERM or INT. Those come from someone who signals
	// every process, as systemd does. Ignored means that the command was ignoring it.
	Signalled, Ignored bool
}

// The guard takes over here and not in main, which saves each run the start-up of the
// program's other packages.
func init() {
	if len(os.Args) == 1 && os.Args[0] == guardName {
		runGuard()
		syscall.Exit(0) // Under the race detector, os.Exit sleeps for a second.
	}
}

// runGuard returns only when the command has no descendant left.
func runGuard() {
	// Signals are caught and not ignored, because the command would inherit ignored signals.
	stops, exits := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(exits, syscall.SIGCHLD)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)
	_ = os.WriteFile("/proc/self/comm", []byte(guardName), 0) // Otherwise top shows "exe".

	input, reports := bufio.NewReader(os.Stdin), gob.NewEncoder(os.Stdin)
	var r request
	if gob.NewDecoder(input).Decode(&r) != nil {
		return
	}
	command, err := r.start()
	_ = os.Stdout.Close()
	// A report fails only if the agent has died, and the input has then ended too.
	if err != nil {
		_ = reports.Encode(report{StartError: err.Error()})
	}
	last, signalled := make(chan report), make(chan struct{})
	go func() {
		var r report
		for stop := range stops {
			if !r.Signalled {
				r = report{Signalled: true, Ignored: ignores(command, stop.(syscall.Signal))}
				close(signalled)
			}
		}
		last <- r
	}()
	terminate, kill := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(kill)
		if _, err := input.ReadByte(); err == nil {
			close(terminate)
			_, _ = io.Copy(io.Discard, input)
		}
	}()
	ended := false
	watch(terminate, kill, exits, func(pid int, status syscall.WaitStatus) {
		if pid == command && !ended {
			ended = true
			_ = reports.Encode(report{Status: status})
		}
	})
	// A signal for all processes may have ended the command, and not have got here yet.
	select {
	case <-signalled:
	case <-terminate:
	case <-kill:
	}
	signal.Stop(stops) // This waits for a signal that is on its way to the channel.
	close(stops)
	_ = reports.Encode(<-last)
}

// start returns the command's PID. The command is outside the guard's process group, so that "kill
// -9 0" spares the guard. It does not lead its own either, since a leader cannot call setsid: a
// short-lived process is started only to give the group its ID.
func (r request) start() (int, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("cannot guard the command: %w", err)
	}
	leader := exec.Cmd{Path: self, Args: []string{guardName}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	if err := leader.Start(); err != nil {
		return 0, fmt.Errorf("cannot guard the command: %w", err)
	}
	_ = leader.Process.Kill()
	cmd := exec.Cmd{
		Path: r.Path, Args: r.Args, Env: r.Env, Dir: r.Dir, Stdout: os.Stdout, Stderr: os.Stdout,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid, Pdeathsig: syscall.SIGKILL},
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return cmd.Process.Pid, nil
}

// watch reaps children until there are none. It signals descendants when terminate or kill
// is closed.
func watch(terminate, kill <-chan struct{}, exits <-chan os.Signal, reaped func(int, syscall.WaitStatus)) {
	var again <-chan time.Time
	for round, warned := 0, false; reap(reaped); {
		select {
		case <-exits:
			if kill != nil {
				continue
			}
			// A process that has ended may have left a new child.
		case <-terminate:
			terminate = nil
			// A stopped process would not see TERM.
			signalAll(descendants(isAny), syscall.SIGTERM, syscall.SIGCONT)
			continue
		case <-kill:
			kill = nil
		case <-again:
			round++
		}
		if left := killDescendants(isAny); round >= slowRound && len(left) > 0 && !warned {
			warned = true
			fmt.Fprintf(os.Stderr, "%s: process %d is still alive after KILL, perhaps because it belongs to another user; its run stays in progress until it ends\n", guardName, left[0].pid)
		}
		again = time.After(killInterval(round))
	}
}

// slowRound is the round from which KILL is sent only once a second.
const slowRound = 8

// killInterval is the longest time between two rounds of KILL. Several rounds are needed for a
// process that moves to a new group during a round.
func killInterval(round int) time.Duration { return 4 * time.Millisecond << min(round, slowRound) }

// reap collects the children that have ended, and reports whether any are left.
func reap(reaped func(int, syscall.WaitStatus)) bool {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil); {
		case errors.Is(err, syscall.ECHILD):
			return false
		case pid <= 0:
			return true
		default:
			reaped(pid, status)
		}
	}
}
