//go:build unix && !linux

package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// guardScript waits for its input to end, which happens when the agent dies, and then kills its own
// process group. It is sent the command's PID since some programs, such as timeout, start a group
// of their own.
const guardScript = `trap '' HUP INT QUIT TERM USR1 USR2; echo; read pid; read _; kill -s KILL -- ${pid:+-$pid} 0`

// group is a process group that is led by a guard. The guard starts first, so the
// command is never unguarded, and is reaped last, so the group's ID is not reused.
type group struct {
	guard   *exec.Cmd
	control io.WriteCloser
}

func newGroup() (*group, error) {
	guard := exec.Command("/bin/sh", "-c", guardScript, "rota-guard")
	guard.Env, guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	control, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	ready, err := guard.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	g := &group{guard, control}
	// Until its trap is set, a TERM for the group would end the guard too.
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *group) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		return err
	}
	_, _ = fmt.Fprintln(g.control, cmd.Process.Pid) // This fails only once the group is killed.
	return nil
}

func (g *group) terminate(command *os.Process) { g.signal(command, syscall.SIGTERM) }

func (g *group) kill(command *os.Process) { g.signal(command, syscall.SIGKILL) }

func (g *group) signal(command *os.Process, signal syscall.Signal) {
	_ = syscall.Kill(-command.Pid, signal)
	_ = syscall.Kill(-g.guard.Process.Pid, signal)
}

// close kills what is left, in the same way as the agent's death would.
func (g *group) close() {
	_ = g.control.Close()
	// A command that reads the terminal stops its whole group, including the guard.
	_ = g.guard.Process.Signal(syscall.SIGCONT)
	_ = g.guard.Wait()
}
