package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/clustertest"
)

// asCommand makes the test binary, and the children that it starts, act as rota.
const asCommand = "ROTA_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	code := clustertest.Main(m, 8)
	_ = os.RemoveAll(programDir)
	os.Exit(code)
}

// programDir is set once the program is being built.
var programDir string

// builtProgram is rota as users build it. Tests run hundreds of short commands, and under
// the race detector the test binary is slow to start.
var builtProgram = sync.OnceValues(func() (program string, err error) {
	if programDir, err = os.MkdirTemp("", "rota-program-"); err != nil {
		return "", err
	}
	program = filepath.Join(programDir, "rota.exe")
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build rota: %w\n%s", err, output)
	}
	return program, nil
})

// invocation is a running rota command.
type invocation struct {
	t   *testing.T
	cmd *exec.Cmd
	// dir is both its working and its temporary folder.
	dir    string
	pipe   io.Closer
	stdout *bufio.Reader
	seen   strings.Builder
	stderr strings.Builder
}

func invoke(t *testing.T, args ...string) *invocation {
	self, err := os.Executable()
	require.NoError(t, err)
	in := &invocation{t: t, dir: t.TempDir()}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	in.cmd = exec.CommandContext(ctx, self, args...)
	in.cmd.Dir, in.cmd.Stderr, in.cmd.WaitDelay = in.dir, &in.stderr, 20*time.Second
	in.cmd.Env = append(os.Environ(), asCommand+"=1", "TMPDIR="+in.dir, "TMP="+in.dir, "PATH=", "GORACE=atexit_sleep_ms=0")
	stdout, err := in.cmd.StdoutPipe()
	require.NoError(t, err)
	in.pipe, in.stdout = stdout, bufio.NewReader(io.TeeReader(stdout, &in.seen))
	require.NoError(t, in.cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = in.cmd.Wait()
	})
	return in
}

// await reads up to a line that matches, and returns the submatches.
func (in *invocation) await(pattern string) []string {
	for re := regexp.MustCompile(pattern); ; {
		line, err := in.stdout.ReadString('\n')
		if err != nil {
			in.wait()
			in.t.Fatalf("no line matches %q:\n%s%s", pattern, &in.seen, &in.stderr)
		}
		if match := re.FindStringSubmatch(line); match != nil {
			return match
		}
	}
}

// wait returns the exit code. Children share the command's stderr, so it returns
// only once they have all ended too.
func (in *invocation) wait() int {
	_, _ = io.Copy(io.Discard, in.stdout)
	began := time.Now()
	_ = in.cmd.Wait()
	require.Less(in.t, time.Since(began), in.cmd.WaitDelay, "a child outlived the command")
	return in.cmd.ProcessState.ExitCode()
}

func (in *invocation) requireRefusal(reason string) {
	require.Equal(in.t, exitFailed, in.wait())
	require.Contains(in.t, in.stderr.String(), reason)
	in.requireNoFiles()
}

func (in *invocation) requireNoFiles() {
	left, err := os.ReadDir(in.dir)
	require.NoError(in.t, err)
	require.Empty(in.t, left)
}
