package agent

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota/job"
)

const awkward = "北京 😀 +%41 $(echo no) `x` \"';\r\nEvil: 1\x7f"

var sampleRun = job.Run{
	Job: "pay", ID: "ns/pay/1/t", Shard: 1, Shards: 2, ShardParam: awkward, Param: "p", Attempt: 3, Recovered: true, Token: 9,
	Cause:       job.Rerun,
	ScheduledAt: time.Date(2027, 3, 1, 2, 0, 0, 0, time.FixedZone("", 8*3600)),
}

// received makes one call, and returns what the server got.
func received(t *testing.T, j Job, run job.Run) (*http.Request, string) {
	requests, bodies := make(chan *http.Request, 1), make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r
		bodies <- string(body)
	}))
	defer server.Close()
	j.HTTP.URL = server.URL
	require.NoError(t, j.Handler(nil, nil)(t.Context(), run))
	return <-requests, <-bodies
}

func TestHTTPCarriesTheRunAsData(t *testing.T) {
	run := sampleRun
	run.Param = strings.Repeat("p", job.MaxParam)
	request, body := received(t, Job{HTTP: &Request{Headers: map[string]string{"host": "billing", "X-Key": "k"}}}, run)
	require.Equal(t, []string{"POST", "billing", "k"}, []string{request.Method, request.Host, request.Header.Get("X-Key")})
	for _, unescape := range []func(string) (string, error){url.PathUnescape, url.QueryUnescape} {
		param, err := unescape(request.Header.Get("Rota-Shard-Param"))
		require.NoError(t, err)
		require.Equal(t, awkward, param)
	}
	require.NotContains(t, request.Header, "Rota-Param")
	var got struct {
		RunID, ShardParam, Param, ScheduledAt string
		Shard                                 int
		Recovered                             bool
	}
	require.NoError(t, json.Unmarshal([]byte(body), &got))
	require.Equal(t, []any{run.ID, awkward, run.Param, "2027-03-01T02:00:00+08:00", 1, true},
		[]any{got.RunID, got.ShardParam, got.Param, got.ScheduledAt, got.Shard, got.Recovered})
}

func TestHTTPWithElasticJobsContext(t *testing.T) {
	request, body := received(t, Job{ElasticJobContext: true, HTTP: &Request{Method: "put", Body: new("a=b")}}, sampleRun)
	require.Equal(t, []string{"PUT", "a=b"}, []string{request.Method, body})
	header := request.Header.Get("shardingContext")
	require.Regexp(t, `^[ -~]+$`, header)
	var got map[string]any
	require.NoError(t, json.Unmarshal([]byte(header), &got))
	require.Equal(t, map[string]any{
		"jobName": "pay", "taskId": sampleRun.ID, "shardingTotalCount": 2.0, "jobParameter": "p", "shardingItem": 1.0,
		"shardingParameter": awkward,
	}, got)
}

func TestHTTPFailures(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/broken":
			http.Error(w, "no \x1bledger", http.StatusInternalServerError)
		case "/moved":
			http.Redirect(w, r, "/login", http.StatusFound)
		case "/cut":
			w.Header().Set("Content-Length", "10")
		case "/hang":
			cancel(job.ErrTimeout)
			<-r.Context().Done()
		}
	}))
	defer server.Close()
	call := func(path string) error {
		err := Job{HTTP: &Request{URL: server.URL + path + "?key=secret", Method: "GET"}}.Handler(nil, nil)(ctx, sampleRun)
		require.Error(t, err)
		require.NotContains(t, err.Error(), "secret")
		return err
	}
	require.ErrorContains(t, call("/broken"), "status 500 Internal Server Error: no ledger")
	require.ErrorContains(t, call("/moved"), "status 302")
	require.ErrorIs(t, call("/cut"), io.ErrUnexpectedEOF)
	require.ErrorIs(t, call("/hang"), job.ErrTimeout)
}
