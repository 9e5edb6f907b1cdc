package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/cmd/rota/internal/agent/process"
	"github.com/rota/rota/job"
)

const (
	// grace is the time from TERM to KILL. After 2 s a node counts a run as stuck.
	grace = 1500 * time.Millisecond
	// leaseGrace replaces grace when the lease is lost, since the shard can have a new owner 0.5 s
	// later.
	leaseGrace = 250 * time.Millisecond
	// agentSignalWait is how long to wait, after a command got TERM, for the agent to get it too. If
	// it does, the command was interrupted by a shutdown and has not failed.
	agentSignalWait = 2 * time.Second
	// guardSignalWait is how long to wait, after a command has ended, for a TERM to reach its guard.
	// It is short, because it delays every failure.
	guardSignalWait = 250 * time.Millisecond

	// MinDrainTimeout is longer than grace: a stopping node waits as long again for
	// the runs that it has cancelled.
	MinDrainTimeout = 2 * time.Second
)

// credential matches the variables that hold credentials for etcd.
var credential = regexp.MustCompile(`(?i)^(ROTA|ETCDCTL)_(USER|PASSWORD|CERT|KEY|AUTH_JWT_TOKEN)=`)

type command struct {
	Job
	out      io.Writer
	stopping <-chan struct{}
}

func (c command) run(ctx context.Context, run job.Run) error {
	cmd := exec.Command(c.program(), c.Command[1:]...)
	if c.ElasticJobContext {
		if readsArgumentsAsCode(cmd.Path) {
			return job.Permanent(errors.New("elasticJobContext: cmd.exe would read the context as code; use ROTA_ variables"))
		}
		cmd.Args = append(cmd.Args, elasticJobContext(run))
	}
	cmd.Dir = c.Dir
	cmd.Env = c.environment(cmd.Environ(), run)
	var end tail
	log := lines{out: c.out, prefix: fmt.Sprintf("%s %s[%d] ", run.ID, run.Job, run.Shard)}
	output := c.hidden.writer(io.MultiWriter(&end, &log))
	stop := process.Stop{Stopping: c.stopping, Lag: guardSignalWait, Grace: func() time.Duration {
		if errors.Is(context.Cause(ctx), job.ErrLeaseLost) {
			return leaseGrace
		}
		return grace
	}}
	result := process.Run(ctx, cmd, output, stop)
	output.flush()
	log.flush()

	switch {
	case result.Signalled && c.agentIsStopping(ctx):
		return end.explain(fmt.Errorf("%w, and the command got the signal too", job.ErrShutdown))
	case result.Err != nil:
		return end.explain(withCause(ctx, result.Err))
	}
	return nil
}

// agentIsStopping waits a moment, since a signal for all processes may reach the agent last.
func (c command) agentIsStopping(ctx context.Context) bool {
	select {
	case <-c.stopping:
	case <-ctx.Done():
	case <-time.After(agentSignalWait):
	}
	return process.Stop{Stopping: c.stopping}.Begun()
}

// readsArgumentsAsCode is true of batch files: cmd.exe does not honour the quoting of exec.
func readsArgumentsAsCode(path string) bool {
	path = strings.ToLower(path)
	return runtime.GOOS == "windows" && (slices.Contains([]string{".bat", ".cmd"}, filepath.Ext(path)) || filepath.Base(path) == "cmd.exe")
}

// withCause names the reason for a cancellation, which says more than its effect.
func withCause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// program is a name to look up in PATH, or an absolute path.
func (j Job) program() string {
	if name := j.Command[0]; filepath.IsAbs(name) || filepath.Base(name) == name {
		return name
	}
	path, _ := filepath.Abs(filepath.Join(j.Dir, j.Command[0])) // An empty path fails later.
	return path
}

// Probe reports why the job's command could not start on this machine now.
func (j Job) Probe() error {
	if j.HTTP != nil {
		return nil
	}
	if _, err := os.Stat(j.Dir); err != nil {
		return err
	}
	_, err := exec.LookPath(j.program())
	return err
}

// environment relies on exec to take the last of two variables with one name.
func (j Job) environment(inherited []string, run job.Run) []string {
	env := slices.DeleteFunc(append(inherited, j.variables...), credential.MatchString)
	for name, value := range j.Env {
		env = append(env, name+"="+value)
	}
	for _, f := range fields(run) {
		env = append(env, f.variable()+"="+f.text())
	}
	return env
}
