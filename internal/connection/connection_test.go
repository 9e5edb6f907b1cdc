package connection

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/etcdfake"
	"github.com/rota/rota/internal/store"
)

// inFakeTime runs a test on an empty namespace. put stores a key of that namespace.
func inFakeTime(t *testing.T, test func(t *testing.T, c *Conn, put func(key, value string))) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		client := etcdfake.New().Client(t)
		test(t, New(client, "test"), func(key, value string) {
			_, err := client.Txn(t.Context()).Then(clientv3.OpPut("/rota/test/"+key, value)).Commit()
			require.NoError(t, err)
		})
	})
}

func queueOf(partitions int) string {
	return fmt.Sprintf(`{"spec":{"name":"mail","shards":%d,"schedule":"@manual","queue":true},"generation":1}`, partitions)
}

func TestAnErrorIsUnavailableUnlessItsCauseIsKnown(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Conn, _ func(string, string)) {
		began := time.Now()
		hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		assert.ErrorIs(t, c.Call(t.Context(), hang), errkind.ErrUnavailable)
		assert.Equal(t, defaultTimeout, time.Since(began))

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		assert.NotErrorIs(t, c.Call(ctx, hang), errkind.ErrUnavailable)

		err := c.Call(t.Context(), func(context.Context) error { return errkind.Busyf("wait") })
		assert.EqualError(t, err, "rota: wait")
		assert.NotErrorIs(t, err, errkind.ErrUnavailable)
	})
}

func TestOnlyAKnownFormatIsUsed(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Conn, put func(string, string)) {
		put("format", `{"version":99}`)
		assert.ErrorIs(t, c.Call(t.Context(), func(context.Context) error { return errors.New("it ran") }), errkind.ErrCorrupt)
		put("format", `{"version":1}`)
		assert.NoError(t, c.Ping(t.Context()))
		assert.ErrorIs(t, c.RequireMigrated(t.Context(), "dismiss"), store.ErrNotMigrated)
		put("format", `{"version":2}`)
		assert.NoError(t, c.RequireMigrated(t.Context(), "dismiss"))
	})
}

func TestACachedQueueIsReadAgainAfterAConflict(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Conn, put func(string, string)) {
		var seen []int
		want := func(partitions int) error {
			return c.WithCachedQueue(t.Context(), "mail", func(_ context.Context, q *store.Queue) error {
				seen = append(seen, q.Spec.Shards)
				return CheckApplied(q.Spec.Shards == partitions, nil)
			})
		}
		err := want(2)
		assert.ErrorIs(t, err, errkind.ErrNotFound)
		assert.ErrorContains(t, err, `rota: queue "mail": `)
		put(store.JobKey("mail"), queueOf(2))
		require.NoError(t, want(2))
		put(store.JobKey("mail"), queueOf(3))
		require.NoError(t, want(3))
		assert.Equal(t, []int{2, 2, 3}, seen)
	})
}

func TestWithNoNodeAStoredTimeIsNotBeforeTheJobWasCreated(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *Conn, put func(string, string)) {
		put(store.JobKey("pay"), `{"spec":{"name":"pay","shards":1,"schedule":"@daily"},"generation":1,"created":"2010-01-01T00:00:00Z"}`)
		now, err := c.FromJob(t.Context(), "pay", func(ctx context.Context, entry store.Entry) (Time, error) {
			return c.Clock.ForJob(ctx, "pay", entry)
		})
		require.NoError(t, err)
		assert.False(t, now.FromNodes)
		assert.Equal(t, 2010, now.Year(), "the test's own clock is in 2000")
	})
}
