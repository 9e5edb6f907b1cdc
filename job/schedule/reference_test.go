package schedule_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job/schedule"
)

// referenceRows reads a table of other engines' answers from ../shared/cron,
// beside the checkout, and skips the test if that folder is absent.
func referenceRows(t *testing.T, name string) (rows [][]string) {
	t.Helper()
	dir := filepath.Join("..", "..", "..", "shared", "cron")
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		t.Skip("no reference tables beside the checkout")
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	for line := range strings.Lines(string(data)) {
		rows = append(rows, strings.Split(strings.TrimRight(line, "\r\n"), "\t"))
	}
	require.Greater(t, len(rows), 1)
	return rows[1:]
}

func TestReferenceFireTimes(t *testing.T) {
	for _, row := range append(referenceRows(t, "next.tsv"), referenceRows(t, "dst.tsv")...) {
		s := mustParse(t, row[0]+":"+row[1], row[2])
		from := instant(t, row[3])
		var got []string
		for fire := s.Next(from); !fire.IsZero() && len(got) < 5; fire = s.Next(fire) {
			got = append(got, fire.Format("2006-01-02T15:04:05-07:00"))
			assert.Equal(t, fire, s.Latest(fire), row)
			assert.Equal(t, len(got), s.Count(from, fire), row)
		}
		assert.Equal(t, row[4], strings.Join(got, ","), row)

		// Without its prefix, it means the same or is refused as ambiguous.
		if bare, err := schedule.Parse(row[1], s.Location()); err != nil {
			assert.ErrorContains(t, err, "ambiguous", row)
		} else {
			assert.Equal(t, s.Next(from), bare.Next(from), row)
		}
	}
}

func TestReferenceInvalid(t *testing.T) {
	for _, row := range referenceRows(t, "invalid.tsv") {
		_, err := schedule.Parse(row[0], time.UTC)
		if assert.Error(t, err, row) {
			assert.NotContains(t, err.Error(), "ambiguous", row)
		}
	}
}

func TestReferenceAmbiguous(t *testing.T) {
	for _, row := range referenceRows(t, "ambiguous.tsv") {
		_, err := schedule.Parse(row[0], time.UTC)
		require.ErrorContains(t, err, "ambiguous", row)
		for i, engine := range []string{"Quartz", "Spring", "Unix", "robfig/cron"} {
			accepts := row[i+1] != "refused"
			assert.Equal(t, accepts, strings.Contains(err.Error(), engine+" reads it as"), "%s: %v", engine, err)
			if engine != "robfig/cron" {
				_, err := schedule.Parse(engine+":"+row[0], time.UTC)
				assert.Equal(t, accepts, err == nil, "%s:%s: %v", engine, row[0], err)
			}
		}
	}
}
