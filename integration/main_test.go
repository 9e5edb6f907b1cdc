//go:build unix

package integration

import (
	"fmt"
	"os"
	"testing"

	"github.com/rota/rota/internal/etcdtest"
)

// shared serves the tests that leave etcd itself alone.
var shared *etcdtest.Cluster

func TestMain(m *testing.M) {
	settings, isReplica := os.LookupEnv(replicaVariable)
	if !isReplica {
		code := etcdtest.Main(m, &shared)
		_ = os.RemoveAll(oldBuildDir)
		os.Exit(code)
	}
	if err := serve(settings); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
