package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

func TestABackfillAfterAnEditGivesNoIDASecondWindow(t *testing.T) {
	const daily, holiday = `"schedule":"0 0 * * *"`, `"schedule":"0 0 * * *","exclude":["2030-03-03"]`
	march := func(day int) time.Time { return time.Date(2030, 3, day, 0, 0, 0, 0, time.UTC) }
	for name, test := range map[string]struct {
		former, present string
		since           int
		qualified       bool
	}{
		"a date is excluded":            {daily, holiday, 2, true},
		"a date is no longer excluded":  {holiday, daily, 2, false},
		"another date is excluded":      {holiday, `"schedule":"0 0 * * *","exclude":["2030-03-03","2030-04-01"]`, 2, false},
		"it was a follow-up":            {`"after":["settle"]`, daily, 3, true},
		"it had a delay":                {`"schedule":"@delay 1h"`, daily, 3, true},
		"it ran only when triggered":    {`"schedule":"@manual"`, daily, 3, false},
		"it had an end that has passed": {daily + `,"end":"2030-03-02T00:00:00Z"`, daily, 3, false},
	} {
		parsed, err := jobstate.Parse("", fmt.Appendf(nil,
			`{"spec":{"name":"pay","shards":1,%s},"generation":1,"created":"2030-03-01T00:00:00Z","former":[{"timing":{%s},"until":"2030-03-10T00:00:00Z"}]}`,
			test.present, test.former), 1)
		require.NoError(t, err, name)
		wanted := window.Single(window.Window{Since: parsed.Times().Latest(march(4).Add(-1)), At: march(4)}, parsed.Timing())
		got, _ := window.AsBefore(window.Ranges{wanted}, parsed.FormerWindows(march(4), march(4)), false)
		require.Len(t, got, 1, name)
		require.Equal(t, march(test.since), got[0].Since, name)
		require.Equal(t, test.qualified, got[0].Qualified, name)
	}
}

func TestOnlyANewRunSupersedesAFormerLayout(t *testing.T) {
	for cause, supersedes := range map[job.Cause]bool{job.Rerun: false, job.Backfill: false, job.FollowUp: true} {
		s := newScript(t, job.Spec{Schedule: "@manual", Supersede: true})
		s.ask(request(cause, -2, -1))
		s.finish(nil)
		require.Equal(t, 1, s.stored.RequestedSuccesses, cause)
		require.Equal(t, supersedes, s.stored.Supersedes, cause)
	}
}
