package host_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/host/hosttest"
)

func TestAPermitNeverChangesAndPhasesOnlyMoveOn(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	h := host.New(host.Config{})
	require.True(t, h.Start(ctx))
	require.False(t, h.Start(ctx))
	serving := h.Permit()
	require.False(t, h.Stopping())

	stop()
	require.True(t, h.Stopping())
	require.Equal(t, "shutting down", h.Permit().Refusal())
	require.Empty(t, serving.Refusal())
	require.NoError(t, h.Values().Err())

	h.Enter(host.Abandoning)
	require.True(t, h.Stopping())
	require.Equal(t, host.Abandoning, h.Permit().Phase)
}

func TestCloseWaitsForGoroutinesThatStartOthers(t *testing.T) {
	var system host.System
	var done atomic.Bool
	system.Open()
	system.Go(func() {
		system.Go(func() {
			time.Sleep(10 * time.Millisecond)
			done.Store(true)
		})
	})
	system.Close()
	require.True(t, done.Load())
}

type suspect struct{ askedAgain atomic.Bool }

func (s *suspect) AskAgain() { s.askedAgain.Store(true) }

func TestIsolatedSuspectsStartOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, first, second := hosttest.New(t), &suspect{}, &suspect{}
		ask := func(who *suspect) bool {
			_, ok := h.Suspects.Ask(who, failover.Suspicion{Crashes: 2, Newest: true})
			return ok
		}
		ask(first)
		ask(second)
		time.Sleep(failover.IsolationTime / 2)
		require.True(t, ask(first))
		require.False(t, ask(second))
		require.Len(t, h.Warnings.All(), 1)

		h.Suspects.Leave(first)
		synctest.Wait()
		require.True(t, second.askedAgain.Load())
		require.True(t, ask(second))
		require.Empty(t, h.Warnings.All())
	})
}
