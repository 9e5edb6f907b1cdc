package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

func TestCleanUpRemovesByAgeAndThenSuccessesFirst(t *testing.T) {
	f := newFixture(t)
	term, now := f.lead(), time.Now().UTC()
	const day = 24 * time.Hour
	for name, age := range map[string]time.Duration{
		"succeeded now": 0, "succeeded 2d": 2 * day, "succeeded 31d": 31 * day,
		"failed now": 0, "failed 31d": 31 * day, "failed 91d": 91 * day,
	} {
		outcome, _, _ := strings.Cut(name, " ")
		// The scheduled time of a backfill is old, however new its entry.
		entry := scheduler.HistoryEntry{ScheduledAt: now.AddDate(-5, 0, 0), Written: now.Add(-age)}
		entry.Outcome, entry.Error = job.Outcome(outcome), strings.Repeat("x", 1000)
		_, err := term.Apply(f.ctx, []Edit{PutHistoryEntry(name, entry)})
		require.NoError(t, err)
	}
	for _, step := range []struct {
		budget int64
		left   []string
	}{
		{1 << 20, []string{"succeeded now", "succeeded 2d", "failed now", "failed 31d"}},
		{4000, []string{"succeeded now", "failed now", "failed 31d"}},
		{2600, []string{"failed now", "failed 31d"}},
		{1500, []string{"failed now"}},
	} {
		require.NoError(t, term.CleanUp(f.ctx, now, step.budget))
		var left []string
		require.NoError(t, f.History(f.ctx, "", nil, func(job string, _ scheduler.HistoryEntry) { left = append(left, job) }))
		require.ElementsMatch(t, step.left, left)
	}
}

func TestAuditKeepsTheNewest(t *testing.T) {
	f := newFixture(t)
	var edits []Edit
	for i := range AuditKept + 7 {
		edits = append(edits, PutAudit(AuditEntry{At: time.Unix(int64(i), 0).UTC(), Detail: fmt.Sprint(i)}))
	}
	_, err := f.lead().Apply(f.ctx, edits)
	require.NoError(t, err)
	require.NoError(t, f.TrimAudit(f.ctx))
	trail, err := f.Audit(f.ctx)
	require.NoError(t, err)
	require.Len(t, trail, AuditKept)
	require.Equal(t, "7", trail[0].Detail)
}
