package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

func TestABadConfigIsRefusedWithItsField(t *testing.T) {
	c := newCluster(t)
	for want, config := range map[string]rota.Config{
		"Namespace: \" a\" starts or ends": {Namespace: " a"},
		"NodeID: ":                         {NodeID: "a\n"},
		"LeaseTTL: 10ns is not between 3s": {LeaseTTL: 10},
		"LeaseTTL: -1s":                    {LeaseTTL: -time.Second},
		"DrainTimeout: ":                   {DrainTimeout: -1},
		"Weight: 1001":                     {Weight: 1001},
		"Labels: key must not be empty":    {Labels: map[string]string{"": "x"}},
		"Middleware: ":                     {Middleware: []job.Middleware{nil}},
		"Strategies: the name \"Sticky\"":  {Strategies: map[string]sharding.Strategy{"Sticky": nil}},
		"Build: ":                          {Build: "v 1"},
		"EtcdQuota: 64 bytes":              {EtcdQuota: 64},
	} {
		_, err := rota.NewNode(c.Etcd, config)
		require.ErrorContains(t, err, "Config."+want)
	}
	_, err := rota.NewNode(nil, rota.Config{})
	require.ErrorContains(t, err, "client is nil")
	_, err = rota.NewClient(c.Etcd, "a\x00")
	require.ErrorContains(t, err, "namespace")
}

func TestRegisterRefusesWhatCouldNeverRun(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a").With(frequent("taken", 1), nil)
	odd, huge := frequent("odd", 1), frequent("huge", 10)
	odd.Strategy, huge.ShardParams = "random", slices.Repeat([]string{strings.Repeat("x", job.MaxParam)}, 10)

	require.ErrorContains(t, a.Register(frequent("taken", 1), untilCancelled), "already registered")
	require.ErrorContains(t, a.RegisterQueue(job.Queue{Name: "taken"}, untilCancelled), "already registered")
	require.ErrorContains(t, a.Register(frequent("x", 1), nil), "handler is nil")
	require.ErrorContains(t, a.RegisterQueue(job.Queue{Name: "x"}, nil), "handler is nil")
	require.ErrorContains(t, a.Register(job.Spec{Name: "x"}, untilCancelled), "Schedule: ")
	require.ErrorContains(t, a.Register(odd, untilCancelled), `Strategy: "random"`)
	require.ErrorContains(t, a.Register(huge, untilCancelled), "the limit is 409600")
}

func TestALargeJobAndManyDeclarations(t *testing.T) {
	c := newCluster(t)
	spec := once("wide")
	// Either way, the parameters take 340 KB as JSON.
	shards, digits := 2000, 160
	if *full {
		shards, digits = 10_000, 24
	}
	for i := range shards {
		spec.ShardParams = append(spec.ShardParams, fmt.Sprintf("tenant-%0*d", digits, i))
	}
	a := c.NewNode("a").With(spec, nil)
	for i := range 30 {
		a.With(job.Spec{Name: fmt.Sprint(i), Schedule: "@manual", Param: strings.Repeat("x", job.MaxParam)}, nil)
	}
	a.Start().AwaitShards(shards + 30)
	for _, r := range c.Await(shards) {
		require.Equal(t, spec.ShardParams[r.Shard], r.ShardParam)
	}
}

func TestAClientNamesAnEtcdThatDoesNotAnswer(t *testing.T) {
	c := newCluster(t)
	a := c.NewNode("a")
	a.Link.Cut(true)
	client, err := rota.NewClient(a.Etcd, c.Namespace)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(c.Ctx, 50*time.Millisecond)
	defer cancel()
	err = client.PutTask(ctx, "orders", job.Task{ID: "x"})
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, c.Endpoints[0])
}

// It replaces os.Stderr, so it does not run in parallel.
func TestWithNoLoggerWarningsReachStderr(t *testing.T) {
	c := clusterOn(t, clustertest.Shared())
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = file
	a := c.NewNode("a", func(c *rota.Config) { c.Logger = nil })
	a.With(once("pay"), func(context.Context, job.Run) error { return errors.New("bank is down") }).Start()
	c.Await(1)
	require.NoError(t, errors.Join(a.Stop(), file.Close()))

	logged, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	require.Contains(t, string(logged), "bank is down")
	require.NotContains(t, string(logged), "joined")
}
