package embedded

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
)

// loopback returns address as ip:port. It resolves no name, since a name can
// point anywhere.
func loopback(address string) (string, error) {
	literal := address
	if port, ok := strings.CutPrefix(address, "localhost:"); ok {
		literal = "127.0.0.1:" + port
	}
	parsed, err := netip.ParseAddrPort(literal)
	if err != nil || !parsed.Addr().IsLoopback() {
		return "", fmt.Errorf("%q is not a loopback address and port, such as 127.0.0.1:2379; "+
			"this etcd has no authentication, so it serves only this machine", address)
	}
	return parsed.String(), nil
}

// checkFree runs before anything is written, so that a refusal leaves no folder.
func checkFree(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		return fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return listener.Close()
}

// lockFolder fails where etcd itself would wait, silently and for ever.
func lockFolder(dir string) (*fileutil.LockedFile, error) {
	if dir == "" {
		return nil, errors.New("the data folder has no name")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("the data folder %s is in use by another etcd", dir)
	} else if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	return lock, nil
}
