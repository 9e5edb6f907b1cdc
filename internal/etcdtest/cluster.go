// Package etcdtest runs real etcd processes on loopback, for tests and benchmarks.
//
// The server is the version in go.mod, which the go command builds once and
// caches. Set ROTA_TEST_ETCD to the path of an etcd binary to use that instead, and
// ROTA_TEST_SETUP to a list of features, such as "password,tls", to secure or proxy it.
package etcdtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Binary returns the path of the etcd server.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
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

// Version returns the version of an etcd binary, such as "3.5.12".
func Version(binary string) (version string, _ error) {
	out, err := exec.Command(binary, "--version").Output()
	if err == nil {
		_, err = fmt.Sscanf(string(out), "etcd Version: %s", &version)
	}
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", binary, err)
	}
	return version, nil
}

// Cluster is a set of members with their data in one temporary folder.
type Cluster struct {
	// Members are those that vote.
	Members  []*Member
	Setup    Setup
	learners []*Member
	dir      string
	// peers lists each member's name and peer address.
	peers []string
}

// Start is Setup.Start in the default set-up.
func Start(members int, flags ...string) (*Cluster, error) {
	return Default().Start(members, cheapLogins(flags)...)
}

// cheapLogins is for clusters in the default set-up. Hundreds of clients start within a minute
// there, and at etcd's default bcrypt cost their logins alone would keep two cores busy.
func cheapLogins(flags []string) []string { return append([]string{"--bcrypt-cost=4"}, flags...) }

// Start returns once a cluster of so many members takes requests. Each member
// gets the flags, after its own.
func (s Setup) Start(members int, flags ...string) (*Cluster, error) {
	c, err := s.launch(members, flags)
	if err != nil {
		return nil, err
	}
	if err := c.configure(flags); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Launch starts a cluster that is set up by the flags alone, and does not wait for it.
func Launch(members int, flags ...string) (*Cluster, error) { return Setup{}.launch(members, flags) }

// addressesEach is how many addresses a member needs: for clients, peers and its proxy.
const addressesEach = 3

func (s Setup) launch(members int, flags []string) (*Cluster, error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	addresses, err := FreeAddresses(addressesEach * members)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "rota-etcd-")
	if err != nil {
		return nil, err
	}
	if members == 1 {
		// A lone member has nobody to wait for before it elects itself.
		flags = append([]string{"--heartbeat-interval=10", "--election-timeout=100"}, flags...)
	}
	c := &Cluster{Setup: s, dir: dir}
	for i := range members {
		c.peers = append(c.peers, fmt.Sprintf("m%d=http://%s", i, addresses[addressesEach*i+1]))
	}
	for i := range members {
		m, err := c.startMember("m"+strconv.Itoa(i), addresses[addressesEach*i:], flags)
		c.Members = append(c.Members, m)
		if err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// startMember returns the member even with an error, so that it can be killed.
func (c *Cluster) startMember(name string, addresses, flags []string) (*Member, error) {
	m := &Member{Endpoint: addresses[0], data: filepath.Join(c.dir, name), log: filepath.Join(c.dir, name+".log")}
	client, peer := "http://"+addresses[0], "http://"+addresses[1]
	if c.Setup.Has(TLS) {
		pair := m.data + ".pem"
		if err := writeKeyPair(pair); err != nil {
			return m, err
		}
		client, flags = "https://"+addresses[0], append([]string{"--cert-file=" + pair, "--key-file=" + pair}, flags...)
	}
	m.commands = [][]string{append([]string{
		"--name=" + name, "--data-dir=" + m.data, "--logger=zap", "--log-level=warn",
		"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=" + strings.Join(c.peers, ","),
		"--strict-reconfig-check=false", // Or a learner could be added only after five seconds.
	}, flags...)}
	if c.Setup.Has(Proxy) {
		m.Endpoint = addresses[2]
		m.commands = append(m.commands, []string{
			"grpc-proxy", "start", "--endpoints=" + addresses[0], "--data-dir=" + m.data + ".proxy",
			"--listen-addr=" + m.Endpoint, "--advertise-client-url=" + m.Endpoint, // It dials the second to check its own health.
		})
	}
	return m, m.Start()
}

// startTimeout bounds each wait for a cluster.
const startTimeout = time.Minute

// configure waits for the members, and then does the part of the set-up that needs a client.
func (c *Cluster) configure(flags []string) error {
	if err := c.Ready(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	client, err := c.Setup.dialAs("", c.Endpoints())
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	if c.Setup.Has(Learner) {
		if err := c.addLearner(ctx, client, flags); err != nil {
			return fmt.Errorf("add a learner: %w", err)
		}
	}
	if c.Setup.Has(Password, PrefixUser) {
		return enableAuth(ctx, client)
	}
	return nil
}

func (c *Cluster) addLearner(ctx context.Context, client *clientv3.Client, flags []string) error {
	addresses, err := FreeAddresses(addressesEach)
	if err != nil {
		return err
	}
	peer := "http://" + addresses[1]
	if _, err := client.MemberAddAsLearner(ctx, []string{peer}); err != nil {
		return err
	}
	if err := c.Ready(); err != nil { // The learner asks any member for the list that it is on.
		return err
	}
	c.peers = append(c.peers, "learner="+peer)
	m, err := c.startMember("learner", addresses, append([]string{"--initial-cluster-state=existing"}, flags...))
	c.learners = append(c.learners, m)
	if err != nil {
		return err
	}
	return m.ready(ctx, c.Setup, clientv3.WithSerializable())
}

// Endpoints returns the members' client addresses, and then the learner's.
func (c *Cluster) Endpoints() []string {
	var endpoints []string
	for _, m := range slices.Concat(c.Members, c.learners) {
		endpoints = append(endpoints, m.Endpoint)
	}
	return endpoints
}

// Ready waits until every member that votes serves a linearizable read.
func (c *Cluster) Ready() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for _, m := range c.Members {
		if err := m.ready(ctx, c.Setup); err != nil {
			return err
		}
	}
	return nil
}

// Close kills the members and removes their data.
func (c *Cluster) Close() {
	for _, m := range slices.Concat(c.Members, c.learners) {
		m.Kill()
	}
	_ = os.RemoveAll(c.dir)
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
