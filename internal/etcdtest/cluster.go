// Package etcdtest runs real etcd processes on loopback, for tests and benchmarks.
//
// The server is the version in go.mod, which the go command builds once and
// caches. Set ROTA_TEST_ETCD to the path of an etcd binary to use that instead.
package etcdtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

// Binary returns the path of the etcd server.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("ROTA_TEST_ETCD"); path != "" {
		return exec.LookPath(path)
	}
	cmd := exec.Command("go", "tool", "-n", "go.etcd.io/etcd/server/v3")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("build etcd: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// Cluster is a set of members with their data in one temporary folder.
type Cluster struct {
	Members []*Member
	dir     string
}

// Member is one etcd server. It keeps its addresses and data across restarts.
type Member struct {
	// Endpoint is the client address, as host:port.
	Endpoint string
	args     []string
	log      string
	cmd      *exec.Cmd
}

// Start returns once a cluster of so many members takes requests. Each member
// gets the flags, after its own.
func Start(members int, flags ...string) (*Cluster, error) {
	c, err := Launch(members, flags...)
	if err == nil {
		if err = c.Ready(); err != nil {
			c.Close()
		}
	}
	return c, err
}

// Launch is Start without the wait.
func Launch(members int, flags ...string) (*Cluster, error) {
	addresses, err := FreeAddresses(2 * members)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "rota-etcd-")
	if err != nil {
		return nil, err
	}
	var peers []string
	for i := range members {
		peers = append(peers, fmt.Sprintf("m%d=http://%s", i, addresses[2*i+1]))
	}
	if members == 1 {
		// A lone member has nobody to wait for before it elects itself.
		flags = append([]string{"--heartbeat-interval=10", "--election-timeout=100"}, flags...)
	}
	c := &Cluster{dir: dir}
	for i := range members {
		name, client, peer := "m"+strconv.Itoa(i), "http://"+addresses[2*i], "http://"+addresses[2*i+1]
		m := &Member{Endpoint: addresses[2*i], log: filepath.Join(dir, name+".log"), args: append([]string{
			"--name=" + name, "--data-dir=" + filepath.Join(dir, name), "--logger=zap", "--log-level=warn",
			"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer,
			"--initial-cluster=" + strings.Join(peers, ","),
		}, flags...)}
		c.Members = append(c.Members, m)
		if err := m.Start(); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Endpoints returns the members' client addresses.
func (c *Cluster) Endpoints() []string {
	var endpoints []string
	for _, m := range c.Members {
		endpoints = append(endpoints, m.Endpoint)
	}
	return endpoints
}

// Ready waits until every member serves a linearizable read.
func (c *Cluster) Ready() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, m := range c.Members {
		if err := m.ready(ctx); err != nil {
			log, _ := os.ReadFile(m.log)
			return fmt.Errorf("etcd at %s is not ready: %w\n%s", m.Endpoint, err, log[max(0, len(log)-2000):])
		}
	}
	return nil
}

func (m *Member) ready(ctx context.Context) error {
	client, err := Dial([]string{m.Endpoint})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	for {
		client.ActiveConnection().ResetConnectBackoff()
		try, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		_, err = client.Get(try, "ready")
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Close kills the members and removes their data.
func (c *Cluster) Close() {
	for _, m := range c.Members {
		m.Kill()
	}
	_ = os.RemoveAll(c.dir)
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
	cmd := exec.Command(binary, m.args...)
	cmd.Stdout, cmd.Stderr = log, log
	DieWithParent(cmd)
	if err = cmd.Start(); err == nil {
		m.cmd = cmd
	}
	return err
}

// Process returns the member's process, to signal or measure, or nil if it is not running.
func (m *Member) Process() *os.Process {
	if m.cmd == nil {
		return nil
	}
	return m.cmd.Process
}

// Kill is kill -9, and waits for the process to end.
func (m *Member) Kill() {
	if m.cmd != nil {
		_ = m.cmd.Process.Kill()
		_ = m.cmd.Wait()
		m.cmd = nil
	}
}

// Dial returns a client that logs nothing.
func Dial(endpoints []string, options ...grpc.DialOption) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop(), DialOptions: options})
}

// FreeAddresses returns loopback addresses that nothing listens on. Their ports lie
// below those that systems hand to outgoing connections, so that a member finds
// its own still free when it restarts.
func FreeAddresses(n int) ([]string, error) {
	var addresses []string
	var err error
	for range 1000 {
		var l net.Listener
		if l, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(10_000+rand.IntN(20_000))); err != nil {
			continue
		}
		defer func() { _ = l.Close() }()
		if addresses = append(addresses, l.Addr().String()); len(addresses) == n {
			return addresses, nil
		}
	}
	return nil, fmt.Errorf("no free port: %w", err)
}
