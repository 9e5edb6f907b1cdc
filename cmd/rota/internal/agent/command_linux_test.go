package agent

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job"
)

// escapes are the ways in which a script's child, work.sh, leaves the process group.
var escapes = map[string]string{
	"own group":         `timeout 60 sh work.sh; true`,
	"own session":       `setsid sh work.sh & wait`,
	"double fork":       `(setsid sh work.sh >/dev/null 2>&1 &); sleep 30`,
	"empty environment": `(env -i PATH="$PATH" setsid timeout 60 sh work.sh <&- >&- 2>&- &); sleep 30`,
}

func withWork(t *testing.T, text, work string) Job {
	j := script(t, text)
	require.NoError(t, os.WriteFile(filepath.Join(j.Dir, "work.sh"), []byte(work), 0o600))
	return j
}

// requireGone does not wait: the next run may start as soon as the handler has returned.
func requireGone(t *testing.T, alive *os.File) {
	require.NoError(t, syscall.SetNonblock(int(alive.Fd()), true))
	n, err := syscall.Read(int(alive.Fd()), make([]byte, 1))
	require.NoError(t, err, "a process still holds the pipe")
	require.Zero(t, n)
}

func TestCancellingKillsEveryDescendant(t *testing.T) {
	t.Parallel()
	for name, text := range escapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithCancelCause(t.Context())
			alive, result := launch(ctx, t, withWork(t, text, `trap '' TERM; exec >alive; sleep 30`))
			cancel(job.ErrLeaseLost)
			require.ErrorIs(t, <-result, job.ErrLeaseLost)
			requireGone(t, alive)
		})
	}
}

func TestADetachedDescendantGetsTERMFirst(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancelCause(t.Context())
	alive, result := launch(ctx, t, withWork(t, escapes["double fork"], `trap 'echo tidied >&3; exit' TERM; sleep 30 & exec 3>alive; wait`))
	cancel(job.ErrTimeout)
	require.Equal(t, "tidied\n", remainingOutput(t, alive))
	require.ErrorIs(t, <-result, job.ErrTimeout)
}

func TestADaemonEndsWithItsOwnRunAndNoOther(t *testing.T) {
	t.Parallel()
	const (
		// The command and its daemon each go on until they read a line.
		daemon  = `(setsid sh work.sh >/dev/null 2>&1 &); read _ <command`
		answers = `exec 3>alive; read _ <daemon; echo here >&3; sleep 30`
	)
	start := func() (*os.File, <-chan error, func(string)) {
		j := withWork(t, daemon, answers)
		for _, name := range []string{"command", "daemon"} {
			require.NoError(t, syscall.Mkfifo(filepath.Join(j.Dir, name), 0o600))
		}
		alive, result := launch(t.Context(), t, j)
		return alive, result, func(name string) {
			pipe, err := os.OpenFile(filepath.Join(j.Dir, name), os.O_RDWR, 0)
			require.NoError(t, err)
			t.Cleanup(func() { _ = pipe.Close() })
			_, err = pipe.WriteString("\n")
			require.NoError(t, err)
		}
	}
	first, firstResult, tellFirst := start()
	second, secondResult, tellSecond := start()
	tellFirst("command")
	require.NoError(t, <-firstResult)
	requireGone(t, first)

	tellSecond("daemon")
	_, err := second.Read(make([]byte, 10))
	require.NoError(t, err, "the other run's daemon was killed")
	tellSecond("command")
	require.NoError(t, <-secondResult)
	requireGone(t, second)
}

func TestACommandMayKillItsOwnGroup(t *testing.T) {
	t.Parallel()
	j := withWork(t, `setsid sh work.sh >/dev/null 2>&1 & read _ <ready; kill -9 0`, `exec 3>alive; echo >ready; sleep 30`)
	require.NoError(t, syscall.Mkfifo(filepath.Join(j.Dir, "ready"), 0o600))
	alive, result := launch(t.Context(), t, j)
	require.EqualError(t, <-result, "signal: killed")
	requireGone(t, alive)
}

// A group's leader cannot start a session, so setsid would fork, and return 0 at once.
func TestACommandMayStartASession(t *testing.T) {
	t.Parallel()
	j := script(t, `exec >alive; exit 3`)
	j.Command = append([]string{"setsid"}, j.Command...)
	_, result := launch(t.Context(), t, j)
	require.EqualError(t, <-result, "exit status 3")
}

// Each process starts the next in a new session, and exits. The chain ends by itself.
func TestKillingCatchesUpWithAChainOfForks(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancelCause(t.Context())
	const next = `trap '' TERM; [ $1 -lt 5000 ] || { echo survived >&3; exit; }; setsid sh work.sh $(($1 + 1)) &`
	alive, result := launch(ctx, t, withWork(t, `trap '' TERM; exec 3>alive; sh work.sh 0; sleep 30`, next))
	cancel(job.ErrLeaseLost)
	require.ErrorIs(t, <-result, job.ErrLeaseLost)
	requireGone(t, alive)
}

func TestACommandStartsWithNothingOfItsGuard(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	j := script(t, `readlink /proc/$$/fd/0; echo "${GOMAXPROCS-unset} $BYTES"`)
	j.Env = map[string]string{"BYTES": "caf\xe9"}
	require.NoError(t, j.Handler(&out, nil)(t.Context(), sampleRun))
	want := "/dev/null\n" + cmp.Or(os.Getenv("GOMAXPROCS"), "unset") + " caf\xe9\n"
	require.Equal(t, want, strings.ReplaceAll(withoutTimes(t, out.String()), "ns/pay/1/t pay[1] ", ""))
}
