//go:build unix

package integration

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/etcdtest"
)

// format1Commit is the last release that stores format 1.
const format1Commit = "e7b27d0"

var errNoHistory = errors.New("this checkout has no git history with commit " + format1Commit + ", from which the old release is built")

// buildOld builds that release's integration tests, whose binary is also its replica.
var buildOld = sync.OnceValues(func() (program string, err error) {
	git := exec.Command("git", "archive", format1Commit)
	git.Dir = ".."
	archive, err := git.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %w", errNoHistory, err)
	}
	files := []string{"testdata/old_client_test.go", "../go.mod", "../go.sum"}
	dir, err := oldBuildDir(files)
	if err != nil {
		return "", err
	}
	program = filepath.Join(dir, "replica")
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	// Another test process may be building it too, so it is built apart and then moved into place.
	source, err := os.MkdirTemp(dir, "source-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(source) }()
	for _, args := range [][]string{
		{"tar", "-C", source, "-xf", "-"},
		{"cp", files[0], filepath.Join(source, "integration")},
		// Today's libraries are downloaded and compiled already.
		{"cp", files[1], files[2], source},
		{"go", "-C", source, "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", "replica", "./integration"},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdin = bytes.NewReader(archive)
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", args, err, output)
		}
	}
	return program, os.Rename(filepath.Join(source, "replica"), program)
})

// oldBuildDir returns a folder in Go's build cache that is named after all inputs of the build.
func oldBuildDir(files []string) (string, error) {
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, format1Commit, runtime.Version(), runtime.GOARCH)
	for _, name := range files {
		content, err := os.ReadFile(name)
		if err != nil {
			return "", err
		}
		hash.Write(content)
	}
	dir := filepath.Join(strings.TrimSpace(string(cache)), fmt.Sprintf("rota-old-%x", hash.Sum(nil)[:8]))
	return dir, os.MkdirAll(dir, 0o755)
}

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
	r := f.spawn(f.newLinks(), settings{Build: format1Commit, program: oldProgram(f.T)})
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
	encoded, err := json.Marshal(settings{Namespace: f.Namespace, Endpoints: f.etcd.Endpoints(), Jobs: f.jobs})
	require.NoError(f.T, err)
	cmd := exec.Command(oldProgram(f.T))
	cmd.Env, cmd.Stderr = append(os.Environ(), "ROTA_TEST_OLD_CLIENT="+string(encoded)), os.Stderr
	etcdtest.DieWithParent(cmd)
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	require.NoError(f.T, errors.Join(inErr, outErr, cmd.Start()))
	f.Cleanup(func() {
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
