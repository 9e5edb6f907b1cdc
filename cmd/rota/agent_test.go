//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
)

// agentFolder holds a file of jobs and its scripts, beside an etcd of its own.
type agentFolder struct {
	t             *testing.T
	dir, endpoint string
}

func newAgentFolder(t *testing.T) agentFolder {
	return agentFolder{t, t.TempDir(), etcdtest.New(t, 1, "--unsafe-no-fsync").Endpoints()[0]}
}

func (f agentFolder) write(name, text string) string {
	path := filepath.Join(f.dir, name)
	require.NoError(f.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// script writes work.sh. It is run through sh, since executing a file that this
// process has just written can fail while a parallel test forks.
func (f agentFolder) script(text string) {
	f.write("work.sh", fmt.Sprintf("PATH='%s'\n%s\n", os.Getenv("PATH"), text))
}

func (f agentFolder) start(flags ...string) *invocation {
	return invoke(f.t, append([]string{
		"agent", "-f", filepath.Join(f.dir, "jobs.yaml"), "--endpoints", f.endpoint, "--namespace=billing", "--dial-timeout=1m",
	}, flags...)...)
}

func TestAgentTellsOthersOfItsQuotaAndThatItDoesNotCompact(t *testing.T) {
	t.Parallel()
	f := newAgentFolder(t)
	f.write("jobs.yaml", `jobs: [{name: pay, schedule: "@manual", command: [/bin/sh]}]`)
	f.start("--etcd-quota= 8 gib", "--no-compaction")
	etcd := etcdtest.Client(t, []string{f.endpoint})
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		resp, err := etcd.Get(t.Context(), "/rota/billing/space")
		require.NoError(c, err)
		require.Len(c, resp.Kvs, 1)
		require.Contains(c, string(resp.Kvs[0].Value), `"quota":8589934592,"stuck":true`)
	}, time.Minute, 50*time.Millisecond)
}

func TestAgentRunsShardsAndRecordsFailures(t *testing.T) {
	t.Parallel()
	f := newAgentFolder(t)
	f.script(`echo "$ROTA_SHARD_PARAM in $ROTA_RUN_ID"; [ $ROTA_SHARD = 0 ] || { seq 600; echo "no ledger for $KEY" >&2; exit 3; }`)
	f.write("jobs.yaml", `
jobs:
  - name: pay
    schedule: "@at 2020-01-01T00:00:00Z"
    shardParams: ["$(beijing)", shanghai]
    selector: {zone: east}
    secrets: [TMPDIR] # It is the one variable that differs for each invocation.
    env: {KEY: "key-${TMPDIR}", TEXT: "${HOME}"}
    command: [/bin/sh, work.sh]
  - {name: later, schedule: "@manual", command: [./absent.sh]}
`)
	agent := f.start("--labels", "zone=east", "--node-id", "first")
	agent.await(`^\d{4}-\S+ billing/pay/0/2020-01-01T00:00:00.000Z pay\[0\] \$\(beijing\) in billing/pay/0/2020-01-01T00:00:00.000Z\n`)
	client, err := rota.NewClient(etcdtest.Client(t, []string{f.endpoint}), "billing")
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		runs, err := client.Runs(t.Context(), rota.RunFilter{Job: "pay"})
		require.NoError(c, err)
		require.Regexp(c, `(?s)exit status 3: .*\n600\nno ledger for key-\*\*\*`, fmt.Sprint(runs))
	}, time.Minute, 20*time.Millisecond)
	require.NoError(t, agent.cmd.Process.Signal(syscall.SIGTERM))
	require.Zero(t, agent.wait(), &agent.stderr)
	require.Regexp(t, `cannot start here.*absent.sh`, agent.stderr.String())
	require.Contains(t, agent.stderr.String(), `"node": "first"`)
	require.Contains(t, agent.stderr.String(), "${HOME} stays as text")

	stored, err := etcdtest.Client(t, []string{f.endpoint}).Get(t.Context(), "", clientv3.WithPrefix())
	require.NoError(t, err)
	require.NotEmpty(t, stored.Kvs)
	require.NotContains(t, fmt.Sprint(stored.Kvs)+agent.seen.String()+agent.stderr.String(), agent.dir)
}

func TestAgentRunsFollowUpsAndBroadcasts(t *testing.T) {
	t.Parallel()
	f := newAgentFolder(t)
	f.script(`echo "$ROTA_CAUSE;$ROTA_RUN_ID"`)
	f.write("jobs.yaml", `
x-work: &work {command: [/bin/sh, work.sh]}
jobs:
  - {<<: *work, name: pay, schedule: "@every 200ms"}
  - {<<: *work, name: report, after: [pay]}
  - {<<: *work, name: sweep, schedule: "@every 200ms", broadcast: true}
`)
	agent := f.start("--node-id=first")
	agent.await(` report\[0\] follow-up;`)
	agent.await(` sweep\[\d+\] ;billing/sweep/node/first/`)
}

func TestAgentLeavesNoCommandBehindAndItsRunIsRecovered(t *testing.T) {
	t.Parallel()
	for signal, exit := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGTERM: 0} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			f := newAgentFolder(t)
			// The pipe ends when the last process that holds it has.
			pipe := filepath.Join(f.dir, "alive")
			require.NoError(t, syscall.Mkfifo(pipe, 0o600))
			f.script(`[ $ROTA_RECOVERED = true ] && { echo recovered; exit; }
trap '' TERM HUP PIPE
( (echo started; exec >alive; sleep 40; echo survived) & wait) & wait`)
			f.write("jobs.yaml", `jobs: [{name: pay, schedule: "@at 2020-01-01T00:00:00Z", command: [/bin/sh, work.sh]}]`)
			first := f.start("--lease-ttl=3s", "--drain-timeout=2s")
			first.await("started")
			alive, err := os.Open(pipe)
			require.NoError(t, err)
			defer func() { _ = alive.Close() }()

			require.NoError(t, first.cmd.Process.Signal(signal))
			said, err := io.ReadAll(alive)
			require.NoError(t, err)
			require.Empty(t, string(said))
			require.Equal(t, exit, first.wait(), &first.stderr)
			f.start().await("recovered")
		})
	}
}

// With "timeout 1h rota agent | tee log", one stop reaches the agent twice, and ends tee.
func TestAgentDrainsThoughTERMComesTwiceAndItsOutputIsClosed(t *testing.T) {
	t.Parallel()
	for _, trouble := range []string{"repeated TERM", "closed output"} {
		t.Run(trouble, func(t *testing.T) {
			t.Parallel()
			f := newAgentFolder(t)
			f.script(`echo started; until [ -e go-on ]; do sleep 0.1; done; echo finished; touch finished`)
			f.write("jobs.yaml", `jobs: [{name: pay, schedule: "@at 2020-01-01T00:00:00Z", command: [/bin/sh, work.sh]}]`)
			agent := f.start("--drain-timeout=10m")
			agent.await("started")
			began := time.Now()
			require.NoError(t, agent.cmd.Process.Signal(syscall.SIGTERM))
			if trouble == "closed output" {
				require.NoError(t, agent.pipe.Close())
			}
			for trouble == "repeated TERM" && time.Since(began) < duplicateSignalWindow/5 {
				_ = agent.cmd.Process.Signal(syscall.SIGTERM) // Its death shows below.
				time.Sleep(5 * time.Millisecond)
			}
			f.write("go-on", "")
			require.Zero(t, agent.wait(), &agent.stderr)
			require.FileExists(t, filepath.Join(f.dir, "finished"))
		})
	}
}

func TestAgentChecksBeforeItStarts(t *testing.T) {
	t.Parallel()
	f := agentFolder{t: t, dir: t.TempDir()}
	free, err := etcdtest.FreeAddresses(1)
	require.NoError(t, err)
	f.endpoint = free[0]
	f.write("jobs.yaml", `jobs: [{name: pay, schedule: "@daily", command: [./settle.sh]}]`)
	check := f.start("--check")
	check.await("is valid. Jobs: 1")
	require.Zero(t, check.wait())

	unreachable := f.start("--dial-timeout=100ms")
	unreachable.requireRefusal("cannot reach etcd at " + f.endpoint)
	require.Equal(t, 1, strings.Count(unreachable.stderr.String(), "\n"), &unreachable.stderr)
	f.start("--drain-timeout=1s").requireRefusal("--drain-timeout 1s is less than 2s")
	tiny := f.start("--etcd-quota=8")
	require.Equal(t, exitUsage, tiny.wait())
	require.Contains(t, tiny.stderr.String(), "give a size of 1MiB or more")

	f.write("jobs.yaml", `jobs: [{name: a, after: [b], command: [a]}, {name: b, after: [a], command: [b]}]`)
	f.start("--check").requireRefusal("cycle")
	f.write("jobs.yaml", `jobs: [{name: pay, schedule: "@daily", secrets: [ROTA_TEST_UNSET], command: [a]}]`)
	f.start().requireRefusal("the variable ROTA_TEST_UNSET is not set")
	f.write("jobs.yaml", "jobs:\n  - name: pay\n    cmd: [./settle.sh]")
	f.start("--check").requireRefusal(`jobs.yaml: line 3: unknown field "cmd"`)
}

func TestImportedJobsRunAndCompile(t *testing.T) {
	t.Parallel()
	f := newAgentFolder(t)
	calls := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case calls <- fmt.Sprint(r.Method, " ", string(body), " ", r.Header.Get("shardingContext")):
		default:
		}
	}))
	defer server.Close()
	f.script(`printf '%s\n' "$1 $2"`)
	input := f.write("application.yml", `
x: &each {cron: "* * * * * ?", shardingTotalCount: 1, shardingItemParameters: 0=北京}
elasticjob:
  jobs:
    export: {<<: *each, elasticJobType: SCRIPT, props.script.command.line: /bin/sh work.sh first}
    notify: {<<: *each, elasticJobType: HTTP, props.http: {uri: "`+server.URL+`", method: POST, data: a=b}}
    settle:
      <<: *each
      elasticJobClass: com.example.Settle
      description: "a \"quote\"\nand a line"
      jobParameter: p
      misfire: false
      disabled: true
`)
	imported := invoke(t, "import", "elasticjob", input, "--time-zone=UTC", "--out", f.dir, "--package=main")
	require.Zero(t, imported.wait(), &imported.stderr)

	f.start().await(` export\[0\] first {"jobName":"export","taskId":"billing/export/0/[^"]+",` +
		`"shardingTotalCount":1,"jobParameter":"","shardingItem":0,"shardingParameter":"北京"}\n`)
	select {
	case call := <-calls:
		require.Regexp(t, `^POST a=b {"jobName":"notify",.*"shardingParameter":"\\u5317\\u4eac"}$`, call)
	case <-time.After(time.Minute):
		t.Fatal("the HTTP job made no call")
	}

	// Files named to the go command are built in the module of its working folder.
	program := f.write("main.go", "package main\n\nfunc main() { s := Specs[\"settle\"]; print(s.Validate() == nil, s.Description) }\n")
	out, err := exec.Command("go", "run", program, filepath.Join(f.dir, "jobs.go")).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, "truea \"quote\"\nand a line", string(out))
}
