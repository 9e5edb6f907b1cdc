package demo

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
)

// process is a child, as the demo sees it.
type process struct {
	name   string
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout io.Reader
}

func startProcess(childArgs []string, name string, args []string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &process{name: name, cmd: exec.Command(self, slices.Concat(childArgs, []string{name}, args)...)}
	p.cmd.Stderr, p.cmd.SysProcAttr = os.Stderr, ownGroup()
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if p.stdout, err = p.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	return p, p.cmd.Start()
}

// relay passes on the child's reports and, last, its exit.
func (p *process) relay(reports chan<- report) {
	for decoder := json.NewDecoder(p.stdout); ; {
		r := report{from: p.name}
		if decoder.Decode(&r) != nil {
			break
		}
		reports <- r
	}
	p.askToStop()
	reports <- report{from: p.name, exit: cmp.Or(p.cmd.Wait(), errors.New("exit status 0"))}
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// askToStop asks the child to end. Like kill, it does nothing to a child that has ended.
func (p *process) askToStop() { _ = p.stdin.Close() }

func (p *process) kill() { _ = p.cmd.Process.Kill() }
