package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// jobOfSize is a job whose parameters take about so many KiB.
func jobOfSize(name string, kib int, letter string) job.Spec {
	spec := job.Spec{Name: name, Schedule: "@manual", Shards: 8}
	for range spec.Shards {
		spec.ShardParams = append(spec.ShardParams, strings.Repeat(letter, kib<<10/spec.Shards))
	}
	return spec
}

// The job's record then holds the spec three times, and its history a fourth.
func TestASpecOfAQuarterOfARequestCanBeResizedByAnOverride(t *testing.T) {
	t.Parallel()
	kib, flags := 9, []string{"--max-request-bytes=32768"}
	if *full {
		kib, flags = 394, nil
	}
	c := clusterOn(t, etcdtest.New(t, 1, flags...))
	a := c.NewNode("a").With(jobOfSize("large", kib, "x"), nil).Start()
	a.AwaitShards(8)
	require.NoError(t, c.Override(c.Ctx, "large", rota.Override{Shards: 9}))
	a.AwaitShards(9)
}

func TestAWriteThatIsTooLargeHoldsUpOnlyItsJob(t *testing.T) {
	t.Parallel()
	c := clusterOn(t, etcdtest.New(t, 1, "--max-request-bytes=32768"))
	a := c.NewNode("a")
	var refused atomic.Int64
	a.Link.OnTxn(func(ctx context.Context, _ *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		err := send(ctx)
		if rpctypes.Error(err) == rpctypes.ErrRequestTooLarge { //nolint:errorlint // It is never wrapped here.
			refused.Add(1)
		}
		return err
	})
	a.With(jobOfSize("large", 20, "x"), nil).With(jobOfSize("undeclared", 40, "x"), nil).With(frequent("work", 1), nil).Start().AwaitShards(9)
	c.Until("the spec that does not fit is explained", func() bool {
		_, err := c.Why(c.Ctx, "undeclared", rota.Question{})
		return strings.Contains(err.Error(), "its spec cannot be declared: the write is too large")
	})
	require.ErrorIs(t, c.Override(c.Ctx, "large", rota.Override{Shards: 9}), rota.ErrTooLarge)
	_, err := c.Trigger(c.Ctx, "work", rota.Trigger{Param: new(strings.Repeat("<", 8<<10))})
	require.ErrorIs(t, err, rota.ErrTooLarge)

	// During a resize the job's record holds both specs.
	redeploy(a, jobOfSize("large", 20, "y"), nil)
	c.awaitReason("large", "the job's record cannot be stored: the write is too large")
	require.Equal(t, rota.JobBlocked, c.Status("large").Health)
	why, err := c.Why(c.Ctx, "large", rota.Question{})
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(why), "Make the spec or its override smaller")

	before := refused.Load()
	for i := range 3 {
		name := fmt.Sprint("later-", i)
		a.With(once(name), nil)
		c.Await(1, of(name))
	}
	require.Equal(t, before, refused.Load(), "etcd is not asked again")
	require.NoError(t, a.Health().Err())

	redeploy(a, jobOfSize("large", 20, "x"), nil)
	c.awaitOK("large")
}
