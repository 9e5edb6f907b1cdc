package replica

import (
	"context"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"time"

	"github.com/rota/rota/internal/etcdtest"
)

// callTimeout ends a benchmark whose replica has collapsed beyond answering.
const callTimeout = time.Minute

// Process is a replica, as a benchmark sees it.
type Process struct {
	cmd    *exec.Cmd
	client *rpc.Client
}

func spawn() (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, Verb)
	cmd.Stderr = os.Stderr
	etcdtest.DieWithParent(cmd)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &Process{cmd, rpc.NewClient(pipes{stdout, stdin})}, nil
}

// call invokes a method of the replica's Service.
func call[Result any](ctx context.Context, p *Process, method string, arg any) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var result, zero Result
	var err error
	select {
	case c := <-p.client.Go("Service."+method, arg, &result, nil).Done:
		if err = c.Error; err == nil {
			return result, nil
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	return zero, fmt.Errorf("replica %d: %s: %w", p.PID(), method, err)
}

// PID is the replica's process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Profile writes <prefix>.cpu.prof from now until stop, which adds <prefix>.heap.prof.
func (p *Process) Profile(ctx context.Context, prefix string) (stop func() error, err error) {
	_, err = call[Nothing](ctx, p, "StartProfile", prefix+".cpu.prof")
	return func() error {
		_, err := call[Nothing](ctx, p, "StopProfile", prefix+".heap.prof")
		return err
	}, err
}

func (p *Process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
	_ = p.client.Close()
}
