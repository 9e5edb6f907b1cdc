package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mattn/go-shellwords"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/job/schedule"
)

// operatorFixture runs the rota command against a namespace of the shared etcd.
type operatorFixture struct {
	*clustertest.Cluster
	// stdin and env are given to each command.
	stdin io.Reader
	env   []string
}

func newOperatorFixture(t *testing.T) *operatorFixture {
	t.Parallel()
	// The test's name keeps the namespace unlike the others, among which the command looks for a suggestion.
	namespace := t.Name() + clustertest.NewNamespace()
	d := &operatorFixture{Cluster: clustertest.Through(t, etcdtest.Client(t, clustertest.Shared().Endpoints()), namespace)}
	d.env = []string{"ROTA_ENDPOINTS=" + d.Endpoints[0], "ROTA_NAMESPACE=" + d.Namespace}
	return d
}

// runNode runs a node until the test ends or stop is called.
func (d *operatorFixture) runNode(config rota.Config, register func(*clustertest.Node) error) (stop func()) {
	node := d.NewNodeOn(d.Etcd, config.NodeID, func(c *rota.Config) {
		config.Namespace, config.Logger, config.DrainTimeout, config.LeaseTTL = c.Namespace, c.Logger, time.Millisecond, time.Minute
		*c = config
	})
	require.NoError(d, register(node))
	node.Launch()
	stop = sync.OnceFunc(func() { assert.NoError(d, node.Stop()) })
	d.Cleanup(stop)
	return stop
}

// node is runNode for jobs whose runs are recorded, and returns once all their shards have an owner.
// A spec with no schedule and no upstream stands for a queue.
func (d *operatorFixture) node(config rota.Config, handler job.Handler, specs ...job.Spec) (stop func()) {
	stop = d.runNode(config, func(n *clustertest.Node) (err error) {
		for _, spec := range specs {
			if spec.Schedule == "" && spec.After == nil {
				err = errors.Join(err, n.RegisterQueue(job.Queue{Name: spec.Name, Partitions: 2, Retries: job.NoRetries}, n.Recording(handler)))
			} else {
				n.With(spec, handler)
			}
		}
		return err
	})
	for _, spec := range specs {
		d.untilShards(spec.Name, func(s rota.ShardStatus) bool { return s.Node != "" })
	}
	return stop
}

// nightly returns a job that runs daily in Shanghai, and its latest scheduled time, half an hour
// ago.
func nightly(t *testing.T, name string, shards int) (job.Spec, time.Time) {
	zone, err := schedule.LoadZone("Asia/Shanghai")
	require.NoError(t, err)
	scheduled := time.Now().Add(-30 * time.Minute).Truncate(time.Minute).In(zone)
	return job.Spec{Name: name, Schedule: scheduled.Format("0 4 15 * * ?"), TimeZone: zone.String(), Shards: shards}, scheduled
}

// declareEarlier stores the jobs as of an hour ago, so that the next node catches up on nightly's
// run.
func (d *operatorFixture) declareEarlier(specs ...job.Spec) {
	d.node(rota.Config{Now: func() time.Time { return time.Now().Add(-time.Hour) }}, nil, specs...)()
}

func (d *operatorFixture) untilShards(name string, all func(rota.ShardStatus) bool) {
	d.Helper()
	d.Until("the shards of "+name, func() bool {
		j, err := d.Job(d.Ctx, name)
		return err == nil && len(j.Shards) > 0 && !slices.ContainsFunc(j.Shards, func(s rota.ShardStatus) bool { return !all(s) })
	})
}

func hasEnded(s rota.ShardStatus) bool { return s.LastOutcome != "" }

func (d *operatorFixture) ran(name string, cause job.Cause) []clustertest.Attempt {
	return d.Attempts(func(a clustertest.Attempt) bool { return a.Job == name && a.Cause == cause })
}

type printed struct{ out, err string }

// exits runs rota, and requires an exit code and output that is fit for a terminal.
func (d *operatorFixture) exits(code int, args ...string) printed {
	d.Helper()
	program, err := builtProgram()
	require.NoError(d, err)
	ctx, cancel := context.WithTimeout(d.Ctx, time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = d.stdin, &stdout, &stderr
	cmd.Env = slices.Concat(os.Environ(), d.env, []string{"ROTA_DIAL_TIMEOUT=1m"})
	_ = cmd.Run()
	p := printed{stdout.String(), stderr.String()}
	require.Equal(d, code, cmd.ProcessState.ExitCode(), "rota %q\n%s%s", args, p.out, p.err)
	assert.NotRegexp(d, `[\x00-\x08\x0b-\x1f\x7f-\x9f\x{202e}]`, p.out+p.err)
	return p
}

func (d *operatorFixture) rota(args ...string) string {
	d.Helper()
	return d.exits(0, args...).out
}

// answer runs rota with a line on its stdin.
func (d *operatorFixture) answer(line string, code int, args ...string) printed {
	d.Helper()
	d.stdin = strings.NewReader(line + "\n")
	defer func() { d.stdin = nil }()
	return d.exits(code, args...)
}

func decoded[T any](d *operatorFixture, args ...string) (value T) {
	d.Helper()
	require.NoError(d, json.Unmarshal([]byte(d.rota(append(args, "--json")...)), &value))
	return value
}

// advice returns the arguments of the first suggested command with this name in the text.
func (d *operatorFixture) advice(text, verb string) []string {
	d.Helper()
	match := regexp.MustCompile(`(?m)(?:^    |: )rota (` + verb + `\b.*)$`).FindStringSubmatch(text)
	require.NotNil(d, match, "no advice to %s in:\n%s", verb, text)
	args, err := shellwords.Parse(match[1])
	require.NoError(d, err)
	return args
}

func TestWrongCommandLinesAreRefusedWithoutEtcd(t *testing.T) {
	d := newOperatorFixture(t)
	d.env = []string{"ROTA_ENDPOINTS=,"}
	for line, reason := range map[string]string{
		"jbos":                              "jobs",
		"why":                               "an argument is missing: rota why JOB",
		"jobs ''":                           "an argument is empty",
		"nodes a":                           `"a" is one argument too many`,
		"pause a --shard ''":                "is not a shard",
		"rerun a --shard 0-99999999999":     "at most 50000",
		"rerun a --all --shard 1":           "not both",
		"rerun a --timeout 0s":              "not positive",
		"why a --at soon":                   "write a time like",
		"backfill a --from 02:00":           "both --from and --to",
		"kill a":                            "either --shard or --request",
		"reset a":                           "--shard is missing",
		"set a":                             "either settings",
		"set a --shards 0":                  "not between 1 and 50000",
		"runs --outcome fine":               "not one of succeeded",
		"tasks list orders":                 "after the queue comes one of",
		"tasks q delete a --prefix b":       "delete does not take --prefix",
		"tasks q reschedule a":              "needs --at or --in",
		"tasks q retry":                     "needs a task's ID",
		"next 0 2":                          "in quotes",
		"next '0 0 8 ? * 3'":                "Tuesday",
		"next @daily --zone Mars/Olympus":   "--zone",
		"jobs --\x1b[2J":                    `--\x1b[2J`,
		"tasks q put a --at 02:00 --in 10m": "not both",
	} {
		args, err := shellwords.Parse(line)
		require.NoError(t, err)
		assert.Contains(t, d.exits(exitUsage, args...).err, reason)
	}
	assert.Contains(t, d.exits(exitFailed, "jobs").err, "--endpoints is empty")
}

func TestTyposGetSuggestionsAndNamesComplete(t *testing.T) {
	d := newOperatorFixture(t)
	d.node(rota.Config{NodeID: "billing-1"}, nil, job.Spec{Name: "settle", Schedule: "@manual"}, job.Spec{Name: "orders"})
	assert.Contains(t, d.exits(exitNotFound, "why", "setle").err, `Did you mean job "settle"?`)
	assert.Contains(t, d.exits(exitNotFound, "delete", "zzz").err, `Other jobs: "orders", "settle".`)
	assert.Contains(t, d.exits(exitNotFound, "tasks", "Order", "cancel", "a").err, `Did you mean queue "orders"?`)
	assert.Contains(t, d.exits(exitNotFound, "drain", "biling-1").err, `Did you mean node "billing-1"?`)
	assert.Contains(t, d.exits(exitNotFound, "pause", "settle", "--shard", "3").err, "shards 0 to 0")

	slip, hint := "--namespace="+strings.ToLower(d.Namespace), fmt.Sprintf("Did you mean namespace %q?", d.Namespace)
	assert.Contains(t, d.exits(exitNotFound, "why", "settle", slip).err, hint)
	empty := d.exits(0, slip, "jobs", "--json")
	assert.Equal(t, "[]\n", empty.out)
	assert.Contains(t, empty.err, hint)

	assert.Equal(t, "settle\n:4\n", d.rota("__complete", "rerun", "se"))
	assert.Equal(t, "orders\n:4\n", d.rota("__complete", "tasks", ""))
	assert.Contains(t, d.rota("__complete", "tasks", "orders", ""), "retry\n")
	assert.Equal(t, "billing-1\n:4\n", d.rota("__complete", "drain", ""))
	assert.Contains(t, d.rota("__complete", "jobs", "--namespace", ""), d.Namespace+"\n")
}

func TestNothingIsDestroyedWithoutConfirmation(t *testing.T) {
	d := newOperatorFixture(t)
	d.node(rota.Config{}, nil, job.Spec{Name: "old", Schedule: "@manual"})()
	assert.Contains(t, d.exits(exitUnconfirmed, "delete", "old").err, "add --yes")
	assert.Contains(t, d.answer("n", exitUnconfirmed, "delete", "old").err, `Delete job "old"`)
	d.answer("", exitUnconfirmed, "delete", "old")

	silent, open, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _, _ = silent.Close(), open.Close() }()
	d.stdin = silent
	assert.Contains(t, d.exits(exitUnconfirmed, "delete", "old").err, "stdin gave no answer")
	assert.Empty(t, decoded[[]rota.AuditEntry](d, "audit"))

	assert.Contains(t, d.answer(" Yes\r", 0, "delete", "old").out, "Deleted")
	d.exits(exitNotFound, "jobs", "old")
}
