package cluster

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

func TestMain(m *testing.M) { os.Exit(clustertest.Main(m, 8)) }

// cluster lets each file add the helpers of its own subject to the harness.
type cluster struct{ *clustertest.Cluster }

type (
	node    = clustertest.Node
	attempt = clustertest.Attempt
)

func newCluster(t *testing.T) *cluster { return &cluster{clustertest.New(t)} }

func clusterOn(t *testing.T, etcd *etcdtest.Cluster) *cluster {
	return &cluster{clustertest.On(t, etcd)}
}

func shortLease(c *rota.Config) { c.LeaseTTL = 3 * time.Second }

// These choose among attempts.

func of(name string) func(attempt) bool { return func(r attempt) bool { return r.Job == name } }
func on(name string) func(attempt) bool { return func(r attempt) bool { return r.Node == name } }
func shard(i int) func(attempt) bool    { return func(r attempt) bool { return r.Shard == i } }
func ended(r attempt) bool              { return !r.End.IsZero() }
func recovered(r attempt) bool          { return r.Recovered }
func cancelled(r attempt) bool          { return r.CancelCause != nil }

// requireContiguous checks that each shard's windows follow each other with no gap or overlap, and
// that a run comes again only as a retry or with Recovered set. It counts the recoveries.
func (c *cluster) requireContiguous(filters ...func(attempt) bool) (repeats int) {
	c.Helper()
	last := map[string]attempt{}
	for _, r := range c.Attempts(filters...) {
		key := fmt.Sprint(r.Job, "/", r.Shards, "/", r.Shard)
		require.True(c, r.Since.Before(r.ScheduledAt), "%s has an empty window", r.ID)
		switch before, ok := last[key]; {
		case !ok:
		case before.ID != r.ID:
			require.True(c, r.Since.Equal(before.ScheduledAt), "%s starts at %v, after %s", r.ID, r.Since, before.ID)
		case r.Attempt == before.Attempt:
			require.True(c, r.Recovered, "%s was repeated without Recovered", r.ID)
			require.True(c, r.Since.Equal(before.Since), "%s changed its window", r.ID)
			repeats++
		}
		require.GreaterOrEqual(c, r.Token, last[key].Token)
		last[key] = r
	}
	require.NotEmpty(c, last)
	return repeats
}

func (c *cluster) awaitUnsuccessful(name string, n int) (unsuccessful []rota.RunRecord) {
	c.Helper()
	c.Until(fmt.Sprintf("%s has %d unsuccessful runs", name, n), func() bool {
		unsuccessful, _ = c.Runs(c.Ctx, rota.RunFilter{Job: name, Outcomes: []job.Outcome{job.Failed, job.Lost, job.Missed}})
		slices.Reverse(unsuccessful)
		return len(unsuccessful) >= n
	})
	return unsuccessful
}

// frequent is a job that keeps every shard busy and has a run for each scheduled time.
func frequent(name string, shards int) job.Spec {
	return job.Spec{Name: name, Schedule: "@every 100ms", Shards: shards, CatchUp: job.CatchUpAll}
}

// once is a job with a single run, which is due already.
func once(name string) job.Spec { return job.Spec{Name: name, Schedule: "@at 2020-01-01T00:00:00Z"} }

func untilCancelled(ctx context.Context, _ job.Run) error {
	<-ctx.Done()
	return ctx.Err()
}

// gate holds handlers, cancelled or not, until it is opened or the test ends.
func (c *cluster) gate() (wait job.Handler, open func()) {
	opened := make(chan struct{})
	return func(context.Context, job.Run) error {
		select {
		case <-opened:
		case <-c.Ctx.Done():
		}
		return nil
	}, sync.OnceFunc(func() { close(opened) })
}

func mentions(lines []string, text string) bool {
	return slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, text) })
}
