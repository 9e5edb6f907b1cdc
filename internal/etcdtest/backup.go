package etcdtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/snapshot"
	"go.uber.org/zap"
)

// Backup backs up an open cluster of one member. The function that it returns restores that backup with
// no revision bump, and starts the member again: keys, leases and the revision all go back.
//
// If UtilityVariable names an etcdutl, that restores a snapshot. Otherwise the member's
// data is copied while it is stopped, which spares plain "go test" building one more program.
func (c *Cluster) Backup(ctx context.Context) (restore func() error, _ error) {
	m := c.Members[0]
	backup := m.data + ".backup"
	etcdutl := os.Getenv(UtilityVariable)
	if etcdutl == "" {
		return func() error { return m.copyData(backup, m.data) }, m.copyData(m.data, backup)
	}
	_, err := snapshot.SaveWithVersion(ctx, zap.NewNop(), clientv3.Config{Endpoints: c.Endpoints(), Logger: zap.NewNop()}, backup)
	return func() error { return m.restoreSnapshot(etcdutl, backup, c.peers[0]) }, err
}

func (m *Member) copyData(from, to string) error {
	m.Kill()
	return errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from)), m.Start())
}

// restoreSnapshot takes the member's name and peer address as name=URL.
func (m *Member) restoreSnapshot(etcdutl, file, peer string) error {
	m.Kill()
	if err := os.RemoveAll(m.data); err != nil {
		return err
	}
	name, url, _ := strings.Cut(peer, "=")
	out, err := exec.Command(etcdutl, "snapshot", "restore", file, "--data-dir="+m.data,
		"--name="+name, "--initial-cluster="+peer, "--initial-advertise-peer-urls="+url).CombinedOutput()
	if err != nil {
		return fmt.Errorf("etcdutl snapshot restore: %w\n%s", err, out)
	}
	return m.Start()
}
