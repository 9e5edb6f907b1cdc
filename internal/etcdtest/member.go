package etcdtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Member is one etcd server, with its proxy if it has one. It keeps its addresses
// and data across restarts.
type Member struct {
	// Endpoint is the client address, as host:port.
	Endpoint string
	// commands are the arguments of the server, and then of its proxy.
	commands  [][]string
	data, log string
	running   []*exec.Cmd
}

// Start starts a member that is not running, and does not wait for it.
func (m *Member) Start() error {
	binary, err := Binary()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(m.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	for _, args := range m.commands {
		cmd := exec.Command(binary, args...)
		cmd.Stdout, cmd.Stderr = log, log
		DieWithParent(cmd)
		if err := cmd.Start(); err != nil {
			return err
		}
		m.running = append(m.running, cmd)
	}
	return nil
}

// Process returns the server's process, to signal or measure, or nil if it is not running.
func (m *Member) Process() *os.Process {
	if len(m.running) == 0 {
		return nil
	}
	return m.running[0].Process
}

// Kill is kill -9, and waits for the processes to end.
func (m *Member) Kill() {
	for _, cmd := range m.running {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	m.running = nil
}

// ready waits until the member serves a read. It does not log in, which is slow.
func (m *Member) ready(ctx context.Context, setup Setup, options ...clientv3.OpOption) error {
	client, err := setup.dialAs("", []string{m.Endpoint})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	for {
		client.ActiveConnection().ResetConnectBackoff()
		try, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		_, err = client.Get(try, "ready", options...)
		cancel()
		if err == nil || errors.Is(err, rpctypes.ErrUserEmpty) {
			return nil
		}
		if ctx.Err() != nil {
			log, _ := os.ReadFile(m.log)
			return fmt.Errorf("etcd at %s is not ready: %w\n%s", m.Endpoint, err, log[max(0, len(log)-2000):])
		}
		time.Sleep(10 * time.Millisecond)
	}
}
