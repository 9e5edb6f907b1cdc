//go:build unix

package integration

import (
	"fmt"
	"os"
	"testing"

	"github.com/rota/rota/internal/clustertest"
)

func TestMain(m *testing.M) {
	settings, isReplica := os.LookupEnv(replicaVariable)
	if !isReplica {
		// Four of these places are taken by upgrade tests, which wait for the storm to end.
		os.Exit(clustertest.Main(m, 12))
	}
	if err := serve(settings); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
