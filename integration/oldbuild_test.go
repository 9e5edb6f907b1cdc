//go:build unix

package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/etcdtest"
)

// format1Commit is the last release that stores format 1.
const format1Commit = "e7b27d0"

// oldBuildDir is set once the old program is being built. TestMain removes it.
var oldBuildDir string

var errNoHistory = errors.New("this checkout has no git history with commit " + format1Commit + ", from which the old release is built")

// buildOld builds that release's integration tests, whose binary is also its replica.
var buildOld = sync.OnceValues(func() (program string, err error) {
	git := exec.Command("git", "archive", format1Commit)
	git.Dir = ".."
	archive, err := git.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %w", errNoHistory, err)
	}
	if oldBuildDir, err = os.MkdirTemp("", "rota-old-"); err != nil {
		return "", err
	}
	root, err := filepath.Abs("..")
	if err != nil {
		return "", err
	}
	program = filepath.Join(oldBuildDir, "replica")
	for _, args := range [][]string{
		{"tar", "-xf", "-"},
		{"cp", filepath.Join(root, "integration/testdata/old_client_test.go"), "integration"},
		// Today's libraries are downloaded and compiled already.
		{"cp", filepath.Join(root, "go.mod"), filepath.Join(root, "go.sum"), "."},
		{"go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", program, "./integration"},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Stdin = oldBuildDir, bytes.NewReader(archive)
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", args, err, output)
		}
	}
	return program, nil
})

func oldProgram(t *testing.T) string {
	etcdtest.SkipWith(t, "the old release's replica has no credentials, and cannot join through a proxy or a learner", etcdtest.Default()...)
	server, err := etcdtest.Binary()
	require.NoError(t, err)
	if version, _ := etcdtest.Version(server); version == "3.5.12" {
		t.Skip("the old release does not always join on etcd", version)
	}
	program, err := buildOld()
	if errors.Is(err, errNoHistory) {
		t.Skip(err)
	}
	require.NoError(t, err)
	return program
}

// joinOld starts a replica of the old release, and returns once it has registered.
func (f *fleet) joinOld() *replica {
	r := f.spawn(f.newLinks(), settings{Build: format1Commit, program: oldProgram(f.t)})
	f.await(r.name+" to join", func() bool { return r.ask(request{}).Lease != "" })
	return r
}

// oldClient is a process with a rota.Client of the old release. See testdata/old_client_test.go.
type oldClient struct {
	mu  sync.Mutex
	in  *json.Encoder
	out *json.Decoder
}

func (f *fleet) newOldClient() *oldClient {
	encoded, err := json.Marshal(settings{Namespace: f.namespace, Endpoints: f.etcd.Endpoints(), Jobs: f.jobs})
	require.NoError(f.t, err)
	cmd := exec.Command(oldProgram(f.t))
	cmd.Env, cmd.Stderr = append(os.Environ(), "ROTA_TEST_OLD_CLIENT="+string(encoded)), os.Stderr
	etcdtest.DieWithParent(cmd)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	require.NoError(f.t, errors.Join(inErr, outErr, cmd.Start()))
	f.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &oldClient{in: json.NewEncoder(in), out: json.NewDecoder(out)}
}

// call calls a method with the arguments that follow its context, and returns its error.
func (c *oldClient) call(method string, args ...any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var answer string
	if err := c.in.Encode(map[string]any{"Method": method, "Args": args}); err != nil {
		return err
	}
	if err := c.out.Decode(&answer); err != nil || answer == "" {
		return err
	}
	return errors.New(answer)
}
