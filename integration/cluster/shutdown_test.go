package cluster

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

func TestAHandlersOwnErrShutdownCountsOnlyWhileTheNodeStops(t *testing.T) {
	t.Parallel()
	cluster := rotatest.Options{}.Start(t, 1, func(n *rota.Node) error {
		spec := job.Spec{Name: "settle", Schedule: "@manual", Retries: 1, Backoff: job.Backoff{Max: time.Millisecond}}
		return n.Register(spec, func(ctx context.Context, run job.Run) error {
			if run.Recovered {
				return nil
			}
			if run.Attempt == 2 {
				<-job.Yielding(ctx)
			}
			return job.ErrShutdown
		})
	})
	_, err := cluster.Client.Trigger(t.Context(), "settle", rota.Trigger{})
	require.NoError(t, err)
	require.Equal(t, 2, cluster.WaitStarted(2)[1].Attempt)
	cluster.Nodes()[0].Stop()
	cluster.Add()
	repeat := cluster.WaitEnded(1, rotatest.Succeeded)[0]
	require.True(t, repeat.Recovered)
	require.Equal(t, 2, repeat.Attempt)
}
