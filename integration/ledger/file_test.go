package ledger

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job"
)

func TestReaderFollowsWriterPastATornLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger")
	out, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(t, err)
	in, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = out.Close(), in.Close() })
	w, r := &Writer{File: out, Process: "a", Now: time.Now}, &Reader{File: in}

	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(job.ErrLeaseLost)
	require.Error(t, w.Record(func(ctx context.Context, _ job.Run) error { return ctx.Err() })(ctx, job.Run{ID: "1"}))
	_, err = out.WriteString(`{"kind":"star`)
	require.NoError(t, err)
	events, err := r.Events()
	require.NoError(t, err)
	require.Len(t, events, 2)

	require.Panics(t, func() {
		_ = w.Record(func(context.Context, job.Run) error { panic("boom") })(t.Context(), job.Run{ID: "2"})
	})
	events, err = r.Events()
	require.NoError(t, err)
	attempts := Attempts(events)
	require.Len(t, attempts, 2)
	require.Equal(t, Interrupted, attempts[0].Outcome)
	require.Equal(t, LeaseLost, attempts[0].Cause)
	require.Equal(t, Failed, attempts[1].Outcome)
}
