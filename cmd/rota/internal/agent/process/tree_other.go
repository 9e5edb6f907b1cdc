//go:build !linux

package process

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// tree is a command and its group.
type tree struct {
	// exited is closed when the command has ended. empty is the same, as nothing tells
	// when its descendants have.
	exited, empty chan struct{}

	group *group
	cmd   *exec.Cmd
	// failed and result may be read once exited is closed.
	failed bool
	result Result
}

func start(cmd *exec.Cmd, output *os.File) (*tree, error) {
	group, err := newGroup()
	if err != nil {
		return nil, fmt.Errorf("cannot guard the command: %w", err)
	}
	cmd.Stdout, cmd.Stderr = output, output
	if err := group.start(cmd); err != nil {
		group.close()
		return nil, err
	}
	exited := make(chan struct{})
	t := &tree{exited: exited, empty: exited, group: group, cmd: cmd}
	go func() {
		defer close(exited)
		t.result.Err = cmd.Wait()
		t.failed = t.result.Err != nil
		if cmd.ProcessState != nil {
			t.result.Signalled = endedByStopSignal(cmd.ProcessState.Sys().(syscall.WaitStatus))
		}
	}()
	return t, nil
}

func (t *tree) terminate() { t.group.terminate(t.cmd.Process) }

// kill ends what is left, and waits for the command.
func (t *tree) kill() Result {
	t.group.kill(t.cmd.Process)
	<-t.exited
	t.group.close()
	return t.result
}

// AdoptOrphans does nothing: only Linux supports it.
func AdoptOrphans() error { return nil }
