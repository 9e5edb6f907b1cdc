package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

func TestTheOpenWindowsOfAQueueInTheAPI(t *testing.T) {
	t.Parallel()
	s := serve(t, rotatest.Start(t, 1, func(n *rota.Node) error {
		return n.RegisterQueue(job.Queue{Name: "bills", Partitions: 2}, func(_ context.Context, run job.Run) error {
			if run.Cause == job.Rerun {
				return nil
			}
			return job.Permanent(errors.New("bank is down"))
		})
	}))
	for _, id := range []string{"acme", "bolt", "dune"} {
		require.NoError(t, s.Client.PutTask(t.Context(), "bills", job.Task{ID: id, At: s.Now(), Schedule: "@yearly"}))
	}
	s.WaitEnded(3)

	// Neither may stand for every task.
	for _, body := range []string{`{"shards": [0]}`, `{"taskID": ""}`} {
		assert.Equal(t, http.StatusBadRequest, s.send(Operator, http.MethodPost, "/job/dismiss?name=bills", body).status, body)
	}
	assert.Equal(t, http.StatusBadRequest, s.send(Operator, http.MethodGet, "/job/windows?name=bills&shard=0", "").status)
	assert.Equal(t, 1, parse[dismissReply](t, s.post(Operator, "/job/dismiss?name=bills", `{"taskID": "acme"}`)).Dismissed)

	s.post(Operator, "/job/pause?name=bills", "")
	request := parse[rota.Request](t, s.post(Operator, "/job/rerun?name=bills", `{"failed": true}`))
	query := fmt.Sprint("?name=bills&id=", request.ID)
	s.post(Operator, "/job/request/cancel"+query, "")
	assert.Equal(t, http.StatusNotFound, s.send(Operator, http.MethodPost, "/job/request/cancel"+query, "").status)
	assert.Equal(t, rota.Progress{Done: true, Cancelled: true}, get[rota.Progress](s, "/job/request"+query))
	assert.Equal(t, 2, get[windowsReply](s, "/job/windows?name=bills").Count)

	s.post(Operator, "/job/resume?name=bills", "")
	assert.Equal(t, 1, parse[rota.Request](t, s.post(Operator, "/job/rerun?name=bills", `{"failed": true, "taskID": "dune"}`)).Runs)
	assert.Equal(t, "dune", s.WaitEnded(4)[3].TaskID)
	assert.Equal(t, 1, get[windowsReply](s, "/job/windows?name=bills&task=bolt").Count)
}
