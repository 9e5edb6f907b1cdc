package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/registry"
)

func TestCleanUpKeepsTheSubTaskKeysThatMayBeRead(t *testing.T) {
	f := newFixture(t)
	term, now := f.lead(), time.Now().UTC()
	run := func(job string) ReceiptID { return ReceiptID{Job: job, Fire: now} }
	const old = quota.FailureAge + time.Hour
	var want []string
	var ops []registry.Op
	for _, k := range []struct {
		job, kind string
		age       time.Duration
		kept      bool
	}{
		{"has receipts", resultKind, old, true},
		{"has receipts", submittedKind, old, true},
		{"still running", resultKind, time.Hour, true},
		{"still running", submittedKind, time.Hour, true},
		{"never rerun", resultKind, old, false},
		{"never rerun", submittedKind, old, false},
		{"ended late", resultKind, time.Hour, false},
		{"just ended", doneKind, 0, true},
	} {
		key := run(k.job).subTaskKey(k.kind, "queue", "id")
		ops = append(ops, put(key, SubResult{Written: now.Add(-k.age)}))
		if k.kept {
			want = append(want, key)
		}
	}
	ops = append(ops, putMarker(run("has receipts").key()))
	_, err := term.Apply(f.ctx, []Edit{edit(ops...)})
	require.NoError(t, err)

	require.NoError(t, term.CleanUp(f.ctx, now, 1<<20))
	var left []string
	require.NoError(t, f.scan(f.ctx, resultsDir, func(key string, _ Entry) { left = append(left, key) }))
	require.ElementsMatch(t, want, left)
}
