// Package exampletest runs an example as the process that a user would start.
package exampletest

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/etcdtest"
)

// asProgram makes the test binary act as the example.
const asProgram = "ROTA_TEST_AS_PROGRAM"

// Main is an example's TestMain.
func Main(m *testing.M, main func()) {
	if os.Getenv(asProgram) != "" {
		main()
	} else {
		m.Run()
	}
}

// Run starts the example with this ROTA_ENDPOINTS, and presses Ctrl-C once it has printed
// all that is wanted. It must then exit with success and leave no temporary file. Run
// returns all that it printed.
func Run(t *testing.T, endpoints string, wanted ...string) (output string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send Ctrl-C to one process")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	temp, home := t.TempDir(), t.TempDir()
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = append(os.Environ(), asProgram+"=1", "ROTA_ENDPOINTS="+endpoints, "TMPDIR="+temp,
		"HOME="+home, "XDG_CACHE_HOME="+home, "GORACE=atexit_sleep_ms=0")
	etcdtest.DieWithParent(cmd)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())

	missing := func(text string) bool { return !strings.Contains(output, text) }
	interrupted := false
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		output += lines.Text() + "\n"
		if !interrupted && !slices.ContainsFunc(wanted, missing) {
			interrupted = true
			require.NoError(t, cmd.Process.Signal(os.Interrupt), output)
		}
	}
	require.NoError(t, cmd.Wait(), output)
	require.True(t, interrupted, "it ended without printing %q:\n%s", wanted, output)
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	require.Empty(t, left)
	return output
}
