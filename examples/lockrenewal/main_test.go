package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/wheel"
)

func TestRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(&out, 100, time.Second))
		require.Equal(t, `took 100 locks that expire after 1s
lock one-too-many: `+wheel.ErrFull.Error()+`
3s later, 100 are still held
order-0 was taken away, and its holder knows: `+errLost.Error()+"\n", out.String())
	})
}

// faultyStore fails a renewal whenever fault does.
type faultyStore struct {
	*memoryStore
	fault func(context.Context) error
}

func (s faultyStore) renew(ctx context.Context, name, owner string, ttl time.Duration) error {
	if err := s.fault(ctx); err != nil {
		return err
	}
	return s.memoryStore.renew(ctx, name, owner, ttl)
}

func withKeeper(t *testing.T, fault func(context.Context) error, test func(*testing.T, keeper, *memoryStore)) {
	synctest.Test(t, func(t *testing.T) {
		w := wheel.New(wheel.WithMaxPending(timersPerLock + 1))
		defer w.Close()
		locks := newMemoryStore()
		test(t, keeper{wheel: w, store: faultyStore{locks, fault}, owner: "a", ttl: time.Second}, locks)
		synctest.Wait()
		require.Zero(t, w.Len(), "timers were left behind")
	})
}

func TestHolderStopsBeforeAHungLockExpires(t *testing.T) {
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	withKeeper(t, hang, func(t *testing.T, k keeper, locks *memoryStore) {
		ctx, _, err := k.hold(t.Context(), "order")
		require.NoError(t, err)
		<-ctx.Done()
		require.ErrorIs(t, context.Cause(ctx), errExpired)
		require.Equal(t, 1, locks.held())
	})
}

func TestLockOutlivesFailedRenewals(t *testing.T) {
	calls := 0
	twoInThree := func(context.Context) error {
		calls++
		if calls%3 != 0 {
			return errors.New("connection reset")
		}
		return nil
	}
	withKeeper(t, twoInThree, func(t *testing.T, k keeper, locks *memoryStore) {
		ctx, release, err := k.hold(t.Context(), "order")
		require.NoError(t, err)
		time.Sleep(time.Minute)
		require.NoError(t, ctx.Err())

		_, _, err = k.hold(t.Context(), "order")
		require.ErrorIs(t, err, errTaken)
		_, _, err = k.hold(t.Context(), "room for one timer of two")
		require.ErrorIs(t, err, wheel.ErrFull)

		release()
		require.Error(t, ctx.Err())
		require.Zero(t, locks.held())
	})
}
