//go:build unix

package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/etcdtest"
)

// asProgram makes the test binary act as the example.
const asProgram = "ROTA_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestRunsBothShardsAndDrainsOnSIGTERM(t *testing.T) {
	etcd := etcdtest.New(t, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), asProgram+"=1", "ROTA_ENDPOINTS="+etcd.Endpoints()[0])
	etcdtest.DieWithParent(cmd)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	var log string
	signalled := false
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		log += lines.Text() + "\n"
		if !signalled && strings.Contains(log, "settling east") && strings.Contains(log, "settling west") {
			signalled = true
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		}
	}
	require.NoError(t, cmd.Wait(), log)
	require.True(t, signalled, log)
	require.Equal(t, strings.Count(log, "settling "), strings.Count(log, "settled "), log)
}
