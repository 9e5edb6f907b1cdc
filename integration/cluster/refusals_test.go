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

// bulky is a job whose parameters take about so many KiB.
func bulky(name string, kib int, letter string) job.Spec {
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
	a := c.node("a").with(bulky("large", kib, "x"), nil).start()
	a.owns(8)
	require.NoError(t, c.Override(c.ctx, "large", rota.Override{Shards: 9}))
	a.owns(9)
}

func TestAWriteThatIsTooLargeHoldsUpOnlyItsJob(t *testing.T) {
	t.Parallel()
	c := clusterOn(t, etcdtest.New(t, 1, "--max-request-bytes=32768"))
	a := c.node("a")
	var refused atomic.Int64
	a.link.OnTxn(func(ctx context.Context, _ *etcdserverpb.TxnRequest, send func(context.Context) error) error {
		err := send(ctx)
		if rpctypes.Error(err) == rpctypes.ErrRequestTooLarge { //nolint:errorlint // It is never wrapped here.
			refused.Add(1)
		}
		return err
	})
	a.with(bulky("large", 20, "x"), nil).with(bulky("undeclared", 40, "x"), nil).with(often("work", 1), nil).start().owns(9)
	c.until("the spec that does not fit is explained", func() bool {
		_, err := c.Why(c.ctx, "undeclared", rota.Question{})
		return strings.Contains(err.Error(), "its spec cannot be declared: the write is too large")
	})
	require.ErrorIs(t, c.Override(c.ctx, "large", rota.Override{Shards: 9}), rota.ErrTooLarge)
	_, err := c.Trigger(c.ctx, "work", rota.Trigger{Param: new(strings.Repeat("<", 8<<10))})
	require.ErrorIs(t, err, rota.ErrTooLarge)

	// During a resize the job's record holds both specs.
	a.redeploy(bulky("large", 20, "y"), nil)
	c.awaitReason("large", "the job's record cannot be stored: the write is too large")
	require.Equal(t, rota.JobBlocked, c.status("large").Health)
	why, err := c.Why(c.ctx, "large", rota.Question{})
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(why), "Make the spec or its override smaller")

	before := refused.Load()
	for i := range 3 {
		name := fmt.Sprint("later-", i)
		a.with(once(name), nil)
		c.await(1, of(name))
	}
	require.Equal(t, before, refused.Load(), "etcd is not asked again")
	require.NoError(t, a.Health().Err())

	a.redeploy(bulky("large", 20, "x"), nil)
	c.awaitOK("large")
}
