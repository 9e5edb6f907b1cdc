package rotatest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rota/rota/job"
)

const (
	// A report shows the latest maxLines of the journal, and the first maxShards.
	maxLines  = 100
	maxShards = 32
)

// journal holds the latest events. It is safe for concurrent use.
type journal struct {
	mu    sync.Mutex
	lines []string
	total int
}

func (j *journal) add(at time.Time, line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines[max(0, len(j.lines)+1-maxLines):], stamp(at)+" "+line)
	j.total++
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return fmt.Sprintf("the last %d of %d events:\n  %s", len(j.lines), j.total, strings.Join(j.lines, "\n  "))
}

func (n *Node) logf(format string, args ...any) {
	n.cluster.journal.add(n.cluster.Now(), n.ID+" "+fmt.Sprintf(format, args...))
}

// logEvent leaves out runs, because Node.record logs those as they happen.
func (n *Node) logEvent(e job.Event) {
	switch e.Kind {
	case job.Acquired, job.Released:
		n.logf("%s shard %d of %q", e.Kind, e.Run.Shard, e.Run.Job)
	case job.Skipped:
		n.logf("skipped %d scheduled times of shard %d of %q: %s", e.Fires, e.Run.Shard, e.Run.Job, e.Reason)
	}
}

// logger sends the node's warnings to the journal, beside the test's own logger if any.
func (n *Node) logger(own *zap.Logger) *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message", ConsoleSeparator: " "})
	core := zapcore.NewCore(encoder, zapcore.AddSync(nodeLog{n}), zap.WarnLevel)
	if own == nil {
		return zap.New(core)
	}
	return own.WithOptions(zap.WrapCore(func(own zapcore.Core) zapcore.Core { return zapcore.NewTee(own, core) }))
}

type nodeLog struct{ *Node }

func (l nodeLog) Write(line []byte) (int, error) {
	if l.process.Err() == nil {
		l.logf("logs: %s", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

func describe(run job.Run) string {
	if run.Recovered {
		return fmt.Sprintf("%s (attempt %d, recovered)", run.ID, run.Attempt)
	}
	return fmt.Sprintf("%s (attempt %d)", run.ID, run.Attempt)
}

func outcome(err error) string {
	if err == nil {
		return "ok"
	}
	return fmt.Sprint(err) // Unlike Error, this survives a nil pointer.
}

// report describes the cluster, and lists its latest events.
func (c *Cluster) report() string {
	lines := []string{"the cluster at " + stamp(c.Now()) + ":"}
	for _, n := range c.everyNode() {
		lines = append(lines, n.ID+": "+n.state())
	}
	return strings.Join(append(lines, c.shardLines()...), "\n  ") + "\n" + c.journal.String()
}

func (n *Node) state() string {
	switch {
	case n.process.Err() != nil:
		return "crashed"
	case n.serving.Err() != nil:
		return "stopped"
	}
	health := n.Health()
	parts := []string{fmt.Sprintf("%d shards, %d running", health.Shards, health.Running)}
	if health.Leader {
		parts = append(parts, "leader")
	}
	if n.partitioned.Load() {
		parts = append(parts, "partitioned")
	}
	return strings.Join(slices.Concat(parts, health.Problems, health.Warnings), "; ")
}

func (c *Cluster) shardLines() (lines []string) {
	ctx, cancel := c.context()
	defer cancel()
	jobs, err := c.jobs(ctx)
	if err != nil {
		return []string{"the jobs cannot be read: " + err.Error()}
	}
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		for i, shard := range jobs[name].Shards {
			line := fmt.Sprintf("shard %d of %q: %s", i, name, shard.State)
			if shard.Node != "" {
				line += " on " + shard.Node
			}
			if !shard.Next.IsZero() {
				line += ", next " + stamp(shard.Next)
			}
			lines = append(lines, line)
		}
	}
	if len(lines) > maxShards {
		lines = append(lines[:maxShards], fmt.Sprintf("and %d more shards", len(lines)-maxShards))
	}
	return lines
}
