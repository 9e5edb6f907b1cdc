package store

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

func TestTextIsCountedAsItIsStored(t *testing.T) {
	pieces := []string{"a", "<", "&", `"`, `\`, "\n", "\x00", "\x7f", "é", "\u2028", "\ufffd", "𝄞", "\xff"}
	for seed := range uint64(300) {
		r, text := rand.New(rand.NewPCG(seed, 0)), ""
		for range r.IntN(60) {
			text += pieces[r.IntN(len(pieces)-int(seed%2))]
		}
		require.Len(t, encode(failover.Bytes(text)), TextBytes(text)+len(`""`), "%q", text)
		task, err := task.Submit(nil, job.Task{Param: text, Schedule: []string{"", "@daily"}[seed/2%2]}, time.Now())
		require.NoError(t, err)
		require.LessOrEqual(t, len(encode(task)), taskBytes(task))
		if short := ShortError(text); utf8.ValidString(text) {
			require.True(t, utf8.ValidString(short))
			require.LessOrEqual(t, len(encode(short)), quota.ShortError+len(`""`))
		}
	}
}

func TestReservesCoverWhatATaskMustStore(t *testing.T) {
	s, id := NewStore(nil, "billing", nil), TaskID{Queue: "cancel-unpaid", ID: strings.Repeat("x", 36)}
	at, failure := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), ShortError(strings.Repeat("x", 2000))
	record := task.Record{State: task.Pending, At: at}
	before := s.meter.stored(id.Key(), len(encode(record)))
	record.State, record.NotBefore, record.MayHaveStarted, record.Failed, record.Error = task.Failed, at.Add(123456789), true, 100, failure
	record.Crashes, record.Uncounted = 3, 10
	require.LessOrEqual(t, s.meter.stored(id.Key(), len(encode(record)))+s.meter.stored(jobDir(retryingDir, id.Queue)+id.ID, 2)-before, int64(quota.TaskReserve))

	// A daily task that fails every other time keeps a range for each failure.
	var windows window.Windows
	for day := range 3 * window.MaxRanges {
		since := at.AddDate(0, 0, 2*day)
		change := window.Change{
			Failure: &window.Failure{Window: window.Window{Since: since, At: since.AddDate(0, 0, 1)}, Outcome: job.Failed, Error: failure},
			Past:    window.Past{Timing: window.Timing{Schedule: "@daily"}},
		}
		change.Apply(&windows, new(window.Ranges))
	}
	require.Len(t, windows.Open, window.MaxRanges)
	require.LessOrEqual(t, s.meter.stored(id.windows().key(), len(encode(&windows)))+2*quota.TaskReserve, int64(quota.RecurringReserve))
}
