package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
)

// children returns the state of each child of a process, by PID.
func children(parent int) map[int]string {
	found := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path)
		fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
		if len(fields) > 1 && fields[1] == strconv.Itoa(parent) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			found[pid] = fields[0]
		}
	}
	return found
}

func descendants(parent int) (pids []int) {
	for pid := range children(parent) {
		pids = append(append(pids, pid), descendants(pid)...)
	}
	return pids
}

func TestAgentRepeatsCommandsThatGotTERMWithIt(t *testing.T) {
	t.Parallel()
	for _, commandShards := range []string{"agent first", "commands first"} {
		t.Run(commandShards, func(t *testing.T) {
			t.Parallel()
			f := newAgentFolder(t)
			f.script(`[ $ROTA_RECOVERED = true ] && { echo "repeated as attempt $ROTA_ATTEMPT"; exit; }
case $ROTA_SHARD_PARAM in
ignores) trap '' TERM; echo started; exec cat go-on;;
[0-9]*) trap "exit $ROTA_SHARD_PARAM" TERM;;
esac
sleep 40 & echo started; wait`)
			f.write("jobs.yaml", `
x-work: &work {schedule: "@at 2020-01-01T00:00:00Z", command: [/bin/sh, work.sh]}
jobs:
  - {<<: *work, name: pay, shardParams: [dies, 143, 1, 0]}
  - {<<: *work, name: finish, shardParams: [ignores]}
  - {<<: *work, name: once, shardParams: [dies], atMostOnce: true}`)
			require.NoError(t, syscall.Mkfifo(filepath.Join(f.dir, "go-on"), 0o600))
			first := f.start("--drain-timeout=10m")
			for range 6 {
				first.await("started")
			}
			pids := descendants(first.cmd.Process.Pid)
			if commandShards == "agent first" {
				pids = append([]int{first.cmd.Process.Pid}, pids...)
			} else {
				pids = append(pids, first.cmd.Process.Pid)
			}
			for _, pid := range pids {
				_ = syscall.Kill(pid, syscall.SIGTERM) // Some have ended with their parents.
			}
			client, err := rota.NewClient(etcdtest.Client(t, []string{f.endpoint}), "billing")
			require.NoError(t, err)
			requireOutcome := func(name, want string) {
				require.EventuallyWithT(t, func(c *assert.CollectT) {
					runs, err := client.Runs(t.Context(), rota.RunFilter{Job: name})
					require.NoError(c, err)
					require.Len(c, runs, 1)
					require.EqualValues(c, want, runs[0].Outcome)
				}, time.Minute, 20*time.Millisecond)
			}
			requireOutcome("once", "lost")
			f.write("go-on", "")
			require.Zero(t, first.wait(), &first.stderr)
			requireOutcome("finish", "succeeded")
			require.NotContains(t, first.stderr.String(), "run failed")
			require.NotContains(t, first.seen.String(), "repeated")

			second := f.start()
			for range 4 {
				second.await(`pay\[\d\] repeated as attempt 1`)
			}
		})
	}
}

func TestAgentEndsTheProcessesOfAKilledGuardAndThenItsOwn(t *testing.T) {
	t.Parallel()
	f := newAgentFolder(t)
	f.script(`(setsid sh -c 'trap "" TERM HUP; exec >alive$ROTA_SHARD; echo here; sleep 40; echo survived' 2>&- &)
echo "guard $PPID"; sleep 40`)
	f.write("jobs.yaml", `jobs: [{name: pay, shards: 2, schedule: "@at 2020-01-01T00:00:00Z", command: [/bin/sh, work.sh]}]`)
	var alive [2]*os.File
	for shard := range alive {
		require.NoError(t, syscall.Mkfifo(filepath.Join(f.dir, fmt.Sprint("alive", shard)), 0o600))
	}
	agent := f.start()
	guard, _ := strconv.Atoi(agent.await(`pay\[0\] guard (\d+)`)[1])
	require.Contains(t, children(agent.cmd.Process.Pid), guard)
	for shard := range alive {
		pipe, err := os.Open(filepath.Join(f.dir, fmt.Sprint("alive", shard)))
		require.NoError(t, err)
		defer func() { _ = pipe.Close() }()
		_, err = io.ReadFull(pipe, make([]byte, len("here\n")))
		require.NoError(t, err)
		alive[shard] = pipe
	}

	require.NoError(t, syscall.Kill(guard, syscall.SIGKILL))
	said, err := io.ReadAll(alive[0])
	require.NoError(t, err)
	require.Empty(t, string(said))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.Len(c, children(agent.cmd.Process.Pid), 1, "only the other guard is left, and no zombie")
	}, time.Minute, 20*time.Millisecond)
	require.NoError(t, alive[1].SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	_, err = alive[1].Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded, "the other run's daemon was killed")

	require.NoError(t, alive[1].SetReadDeadline(time.Time{}))
	require.NoError(t, agent.cmd.Process.Kill())
	said, err = io.ReadAll(alive[1])
	require.NoError(t, err)
	require.Empty(t, string(said))
}

// The namespace keeps the host's /proc, whose PIDs are not those that the agent can signal.
func TestAgentAsPID1LeavesNoZombies(t *testing.T) {
	t.Parallel()
	unshare := []string{"unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"}
	if out, err := exec.Command(unshare[0], append(unshare[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("cannot make a PID namespace: %v: %s", err, out)
	}
	f := newAgentFolder(t)
	f.script(`(true &); (setsid sleep 600 >/dev/null 2>&1 &); touch ran`)
	f.write("jobs.yaml", `jobs: [{name: pay, schedule: "@at 2020-01-01T00:00:00Z", command: [/bin/sh, work.sh]}]`)
	self, err := os.Executable()
	require.NoError(t, err)
	// As an entry point may, the shell leaves the agent a child that no run has started.
	cmd := exec.CommandContext(t.Context(), unshare[0], append(unshare[1:], "sh", "-c", `true & exec "$@"`, "sh",
		self, "agent", "-f", filepath.Join(f.dir, "jobs.yaml"), "--endpoints", f.endpoint, "--dial-timeout=1m")...)
	cmd.Env = append(os.Environ(), asCommand+"=1")
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.FileExists(c, filepath.Join(f.dir, "ran"))
		require.Len(c, descendants(cmd.Process.Pid), 1, "only the agent is left")
	}, time.Minute, 50*time.Millisecond)
}
