//go:build unix

package agent

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job"
)

func script(t *testing.T, text string) Job {
	return Job{Command: []string{"sh", "-c", text, "sh"}, Dir: t.TempDir()}
}

func TestCommandGetsTheRunAsDataAndNoCredentials(t *testing.T) {
	for _, name := range []string{"ROTA_PASSWORD", "ROTA_USER", "ROTA_KEY", "ETCDCTL_USER"} {
		t.Setenv(name, "secret")
	}
	t.Setenv("ROTA_SHARD", "stale")
	t.Setenv("KEPT", "kept")
	j := script(t, `env >env; printf %s "$ROTA_SHARD_PARAM" >param; printf %s "$1" >context; echo out; printf err >&2`)
	j.Env, j.ElasticJobContext = map[string]string{"OWN": "$ROTA_JOB"}, true
	var out strings.Builder
	require.NoError(t, j.Handler(&out, nil)(t.Context(), sampleRun))
	file := func(name string) string {
		data, err := os.ReadFile(filepath.Join(j.Dir, name))
		require.NoError(t, err)
		return string(data)
	}
	require.Equal(t, "ns/pay/1/t pay[1] out\nns/pay/1/t pay[1] err\n", withoutTimes(t, out.String()))
	require.Equal(t, awkward, file("param"))
	require.Equal(t, elasticJobContext(sampleRun), file("context"))
	require.NotContains(t, file("env"), "=secret\n")
	require.Subset(t, strings.Split(file("env"), "\n"), []string{
		"KEPT=kept", "OWN=$ROTA_JOB", "ROTA_JOB=pay", "ROTA_RUN_ID=ns/pay/1/t", "ROTA_SHARD=1", "ROTA_SHARDS=2", "ROTA_PARAM=p",
		"ROTA_SCHEDULED_AT=2027-03-01T02:00:00+08:00", "ROTA_ATTEMPT=3", "ROTA_RECOVERED=true", "ROTA_TOKEN=9", "ROTA_CAUSE=rerun",
	})
}

func TestACommandInheritsASecretWithoutItsLineEnd(t *testing.T) {
	env := map[string]string{"A": "s3cr3t\r\n", "B": "other\n", "ROTA_PASSWORD": "etcd"}
	for name, value := range env {
		t.Setenv(name, value)
	}
	j, err := withEnv(`secrets: [A, B, ROTA_PASSWORD], env: {B: own}, command: [sh, -c, 'echo ${#A} $B ${#ROTA_PASSWORD}; exit 1']`, env)
	require.NoError(t, err)
	require.EqualError(t, j.Handler(io.Discard, nil)(t.Context(), sampleRun), "exit status 1: 6 own 0")
}

// stalledLog holds up its first write for longer than a run waits for output.
type stalledLog struct {
	once sync.Once
	dir  string
}

func (l *stalledLog) Write(p []byte) (int, error) {
	l.once.Do(func() {
		_ = os.WriteFile(filepath.Join(l.dir, "stalled"), nil, 0o600)
		time.Sleep(4 * time.Second)
	})
	return len(p), nil
}

func TestASlowLogLosesNoOutput(t *testing.T) {
	t.Parallel()
	j := script(t, `echo first; until [ -e stalled ]; do sleep 0.05; done; echo no ledger; exit 3`)
	require.EqualError(t, j.Handler(&stalledLog{dir: j.Dir}, nil)(t.Context(), sampleRun), "exit status 3: first\nno ledger")
}

func TestCommandFailsWithTheEndOfItsOutput(t *testing.T) {
	t.Parallel()
	err := script(t, `seq 20000; echo no ledger >&2; exit 3`).Handler(io.Discard, nil)(t.Context(), sampleRun)
	require.Error(t, err)
	require.Regexp(t, `(?s)^exit status 3: \.\.\..*\n20000\nno ledger$`, err.Error())

	missing := Job{Command: []string{"./absent"}, Dir: t.TempDir()}
	require.ErrorIs(t, missing.Probe(), os.ErrNotExist)
	require.ErrorContains(t, missing.Handler(io.Discard, nil)(t.Context(), sampleRun), filepath.Join(missing.Dir, "absent"))
	missing = Job{Command: []string{"true"}, Dir: filepath.Join(missing.Dir, "absent")}
	require.ErrorContains(t, missing.Handler(io.Discard, nil)(t.Context(), sampleRun), missing.Dir)
}

// launch runs a job that opens the pipe "alive" as it starts. The pipe then ends
// when the last process that inherited it has.
func launch(ctx context.Context, t *testing.T, j Job) (alive *os.File, result <-chan error) {
	path := filepath.Join(j.Dir, "alive")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	done := make(chan error, 1)
	go func() { done <- j.Handler(io.Discard, nil)(ctx, sampleRun) }()
	alive, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = alive.Close() })
	return alive, done
}

// remainingOutput waits for the processes to end. They say "survived" if none killed them.
func remainingOutput(t *testing.T, alive *os.File) string {
	words, err := io.ReadAll(alive)
	require.NoError(t, err)
	return string(words)
}

func TestCancellingEndsTheWholeGroup(t *testing.T) {
	t.Parallel()
	const (
		polite   = `(trap 'echo tidied >&3; exit' TERM; sleep 30 & exec 3>alive; wait) & wait`
		stubborn = `(trap '' TERM; exec >alive; sleep 30; echo survived) & wait`
	)
	for name, c := range map[string]struct {
		wrapper      []string
		script, said string
		cause        error
	}{
		"TERM comes first":          {nil, polite, "tidied\n", job.ErrKilled},
		"exit 0 is no success":      {nil, `trap 'exit 0' TERM; sleep 30 & exec >alive; wait`, "", job.ErrShutdown},
		"KILL follows":              {nil, "trap '' TERM; " + stubborn, "", job.ErrTimeout},
		"KILL reaches an orphan":    {nil, stubborn, "", job.ErrLeaseLost},
		"a command's group is ours": {[]string{"timeout", "60"}, stubborn, "", job.ErrLeaseLost},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			j := script(t, c.script)
			j.Command = append(c.wrapper, j.Command...)
			if _, err := exec.LookPath(j.Command[0]); err != nil {
				t.Skip(err)
			}
			alive, result := launch(ctx, t, j)
			cancel(c.cause)
			require.Equal(t, c.said, remainingOutput(t, alive))
			require.ErrorIs(t, <-result, c.cause)
		})
	}
}

func TestChildrenEndWithTheRun(t *testing.T) {
	t.Parallel()
	alive, result := launch(t.Context(), t, script(t, `exec 3>alive; (sleep 30; echo survived >&3) &`))
	require.NoError(t, <-result)
	require.Empty(t, remainingOutput(t, alive))
}

func TestTERMInterruptsOnlyIfTheAgentStopsToo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		stops  bool
		want   string
	}{
		"dies of it":           {`kill $$`, true, job.ErrShutdown.Error()},
		"exits with 143":       {`exit 143`, true, job.ErrShutdown.Error()},
		"exits with 130":       {`exit 130`, true, job.ErrShutdown.Error()},
		"fails in a drain":     {`exit 1`, true, "exit status 1"},
		"the agent carries on": {`kill $$`, false, "signal: terminated"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stopping := make(chan struct{})
			if c.stops {
				close(stopping)
			}
			require.ErrorContains(t, script(t, c.script).Handler(io.Discard, stopping)(t.Context(), sampleRun), c.want)
		})
	}
}

func TestTheAgentsTERMMayComeAfterTheCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopping := make(chan struct{})
		time.AfterFunc(agentSignalWait-time.Millisecond, func() { close(stopping) })
		require.True(t, command{stopping: stopping}.agentIsStopping(t.Context()))
	})
}

func TestAStopCountsThoughTheRunIsCancelledToo(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 100 {
		require.True(t, command{stopping: ctx.Done()}.agentIsStopping(ctx))
	}
}
