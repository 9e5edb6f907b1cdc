package console

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

// withOpenWindows serves a job whose three shards have each failed two scheduled runs.
func withOpenWindows(t *testing.T) *site {
	s := serve(t, rotatest.Start(t, 1, declare(func(_ context.Context, run job.Run) error {
		if run.Cause == job.Rerun {
			return nil
		}
		return errors.New("the ledger is locked")
	}, job.Spec{Name: "settle", Schedule: "0 0 1 1 *", Shards: 3})))
	for year := 1; year <= 2; year++ {
		s.AdvanceToFire("settle")
		s.WaitEnded(3 * year)
	}
	return s
}

func TestOpenWindowsInTheAPI(t *testing.T) {
	t.Parallel()
	s := withOpenWindows(t)
	page := get[windowsReply](s, "/job/windows?name=settle&limit=2")
	require.Equal(t, []int{3, 6, 2}, []int{page.Total, page.Count, len(page.Ranges)})
	assert.Equal(t, 2, get[windowsReply](s, "/job/windows?name=settle&shard=1").Count)

	assert.Equal(t, 2, parse[dismissReply](t, s.post(Operator, "/job/dismiss?name=settle", `{"shards": [1], "reason": "by hand"}`)).Dismissed)
	assert.Equal(t, http.StatusNotFound, s.send(Operator, http.MethodPost, "/job/dismiss?name=settle", `{"shards": [1]}`).status)
	assert.Equal(t, []string{"failed", "closed", "failed"}, get[timeline](s, "/job/timeline?name=settle").Fires[0].Cells)
	assert.Equal(t, map[displayStatus]int{"failed": 2, "idle": 1}, get[jobReply](s, "/job?name=settle").Looks)

	assert.Equal(t, 4, parse[rota.Request](t, s.post(Operator, "/job/rerun?name=settle", `{"failed": true}`)).Runs)
	s.WaitEnded(10)
	assert.Equal(t, rota.JobOK, get[jobReply](s, "/job?name=settle").Health)
	assert.Equal(t, []string{"on-call: rerun", "on-call: dismiss"}, s.trail())
}
