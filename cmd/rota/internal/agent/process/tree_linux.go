package process

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// tree is a guard and all its descendants.
type tree struct {
	// exited is closed when the command has ended. empty is closed when all its descendants
	// have, and the guard has been signalled or asked to end them.
	exited, empty chan struct{}

	guard *exec.Cmd
	// control is the guard's input. The kernel closes it if this process dies.
	control *os.File
	// failed may be read once exited is closed.
	failed bool
	// result may be read once empty is closed.
	result Result
}

func start(cmd *exec.Cmd, output *os.File) (*tree, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot guard the command: %w", err)
	}
	t := &tree{exited: make(chan struct{}), empty: make(chan struct{}), control: os.NewFile(uintptr(pair[0]), "guard control")}
	guardEnd := os.NewFile(uintptr(pair[1]), "guard control")
	// A session of its own keeps the terminal's signals, and other runs, out of its groups.
	t.guard = &exec.Cmd{
		Path: self, Args: []string{guardName}, Env: []string{"GOMAXPROCS=1"},
		Stdin: guardEnd, Stdout: output, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	startTicks, err := adopter.startGuard(t.guard)
	_ = guardEnd.Close()
	if err != nil {
		_ = t.control.Close()
		return nil, fmt.Errorf("cannot guard the command: %w", err)
	}
	// This fails only if the guard has died, which follow finds out.
	_ = gob.NewEncoder(t.control).Encode(request{cmd.Path, cmd.Dir, cmd.Args, cmd.Env})
	go t.follow(startTicks)
	return t, nil
}

func (t *tree) follow(startTicks uint64) {
	defer close(t.empty)
	reports := gob.NewDecoder(t.control)
	var first, last report
	firstErr := reports.Decode(&first)
	t.failed = first.Status != 0
	close(t.exited)
	lastErr := reports.Decode(&last)
	_ = t.guard.Wait() // The adopter may have reaped it, so its status cannot be relied on.
	adopter.forgetGuard(t.guard)
	if lastErr != nil {
		adopter.killOrphans(startTicks)
	}
	switch status := first.Status; {
	case firstErr != nil:
		// TERM can reach a guard before it is ready for it.
		t.result = Result{errors.New("the command's guard process was killed"), true}
	case first.StartError != "":
		t.result.Err = errors.New(first.StartError)
	default:
		t.result.Err = exitError(status)
		finished := last.Ignored && t.result.Err == nil
		t.result.Signalled = endedByStopSignal(status) || last.Signalled && !finished
	}
}

func exitError(status syscall.WaitStatus) error {
	switch {
	case status.CoreDump():
		return fmt.Errorf("signal: %v (core dumped)", status.Signal())
	case status.Signaled():
		return fmt.Errorf("signal: %v", status.Signal())
	case status.ExitStatus() != 0:
		return fmt.Errorf("exit status %d", status.ExitStatus())
	}
	return nil
}

func (t *tree) terminate() { _, _ = t.control.Write([]byte{0}) }

// kill ends what is left in the same way as this process's death would, and waits for that.
func (t *tree) kill() Result {
	if raw, err := t.control.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_WR) })
	}
	_ = t.guard.Process.Signal(syscall.SIGCONT) // Somebody may have stopped it.
	<-t.empty
	_ = t.control.Close()
	return t.result
}
