package store

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/internal/etcdtest"
)

// daemon is a server process with a port and a folder of its own.
type daemon struct {
	address, port, dir string
	// quit ends the server at once, with its own children.
	quit syscall.Signal
	// user is who it runs as; nil is the caller.
	user *syscall.Credential
	cmd  *exec.Cmd
}

func newDaemon(name string, quit syscall.Signal) (*daemon, error) {
	addresses, err := etcdtest.FreeAddresses(1)
	if err != nil {
		return nil, err
	}
	d := &daemon{address: addresses[0], quit: quit}
	if _, d.port, err = net.SplitHostPort(d.address); err != nil {
		return nil, err
	}
	d.dir, err = os.MkdirTemp("", "rota-"+name+"-")
	return d, err
}

func (d *daemon) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = d.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: d.user, Pdeathsig: d.quit}
	return cmd
}

// start returns once the server answers a request.
func (d *daemon) start(ctx context.Context, server Server, program string, args ...string) error {
	log, err := os.Create(filepath.Join(d.dir, "log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := d.command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	d.cmd = cmd
	err = measure.Poll(ctx, 50*time.Millisecond, 30*time.Second, func() (bool, error) {
		_, err := server.Requests(ctx)
		return err == nil, nil
	})
	if err != nil {
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("start %s: %w\n%s", program, err, said)
	}
	return nil
}

func (d *daemon) Address() string { return d.address }

func (d *daemon) Close() {
	if d.cmd != nil {
		_ = d.cmd.Process.Signal(d.quit)
		_ = d.cmd.Wait()
	}
	_ = os.RemoveAll(d.dir)
}
