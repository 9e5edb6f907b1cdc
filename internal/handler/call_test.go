package handler_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/handler"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/host/hosttest"
	"github.com/rota/rota/job"
)

type call struct {
	handler.Call
	host    *host.Host
	session *hosttest.Session
	ending  chan failover.Ending
}

func (c *call) SaveCheckpoint(string) error { return <-c.AwaitWrite() }

func start(t *testing.T, timeout time.Duration, f job.Handler) *call {
	c := &call{host: hosttest.New(t), session: hosttest.NewSession(t, "a"), ending: make(chan failover.Ending, 1)}
	c.Begin(c.host, c.session, f, job.Run{}, timeout, c.host.Clock.Read())
	go c.Invoke(c, func(e failover.Ending) { c.ending <- e })
	synctest.Wait()
	return c
}

func untilCancelled(ctx context.Context, _ job.Run) error {
	<-ctx.Done()
	return ctx.Err()
}

type pointerError struct{ text string }

func (e *pointerError) Error() string { return e.text }

func TestEveryWayOutOfAHandlerIsAnEnding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for want, f := range map[string]job.Handler{
			"panic: boom":             func(context.Context, job.Run) error { panic("boom") },
			"Goexit":                  func(context.Context, job.Run) error { runtime.Goexit(); return nil },
			"nil pointer dereference": func(context.Context, job.Run) error { return (*pointerError)(nil) },
			job.ErrTimeout.Error():    untilCancelled,
		} {
			c := start(t, time.Minute, f)
			ending := <-c.ending
			require.Contains(t, ending.Text(), want)
			c.End(ending, job.Failed, c.host.Clock.Read())
			require.Zero(t, c.host.Running.Load())
		}
	})
}

func TestADrainCancelsBeforeItGivesUpOnCheckpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, 0, func(ctx context.Context, _ job.Run) error { return job.SaveCheckpoint(ctx, "page 2") })
		c.host.Enter(host.Draining)
		require.False(t, c.CheckPermit())
		require.Zero(t, c.StuckAt())

		c.host.Enter(host.Cancelling)
		require.True(t, c.CheckPermit())
		synctest.Wait()
		require.Empty(t, c.ending)
		require.Equal(t, failover.StuckAfter, time.Until(c.StuckAt()))

		c.host.Enter(host.Abandoning)
		c.CheckPermit()
		require.Equal(t, failover.Ending{Err: job.ErrLeaseLost, Cause: job.ErrShutdown}, <-c.ending)
	})
}

func TestALapsedLeaseCancelsAndEndsTheWaitForACheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, 0, func(ctx context.Context, _ job.Run) error { return job.SaveCheckpoint(ctx, "page 2") })
		c.session.Lapsed.Store(true)
		c.CheckPermit()
		require.Equal(t, failover.Ending{Err: job.ErrLeaseLost, Cause: job.ErrLeaseLost}, <-c.ending)
	})
}

func TestAWriteAnswersOnlyThoseWhoseChangeItHolds(t *testing.T) {
	var c handler.Call
	early := c.AwaitWrite()
	c.WriteSent()
	late := c.AwaitWrite()
	c.WriteEnded(nil)
	require.NoError(t, <-early)
	require.Empty(t, late)
	c.WriteSent()
	c.WriteEnded(nil)
	require.NoError(t, <-late)
}

func TestARequestToYieldIsSeenWheneverTheHandlerLooks(t *testing.T) {
	var before, after handler.Call
	waiting := before.Yielding()
	for range 2 {
		before.AskToYield()
		after.AskToYield()
	}
	for _, yielding := range []<-chan struct{}{waiting, after.Yielding()} {
		select {
		case <-yielding:
		default:
			t.Error("the channel is not closed")
		}
	}
}
