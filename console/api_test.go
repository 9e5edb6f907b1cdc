package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

func TestEveryRouteIsGuardedAndDocumented(t *testing.T) {
	t.Parallel()
	s := serve(t, rotatest.Start(t, 0, nil))
	doc, err := os.ReadFile("../docs/api.md")
	require.NoError(t, err)
	forServices := []string{"/job/trigger", "/tasks", "/task/reschedule", "/task/cancel"}
	for path, methods := range s.console.routes() {
		for method := range methods {
			assert.Contains(t, string(doc), "`"+method+" "+path+"`")
			for _, header := range []string{"", "Bearer ", "Bearer wrong", "Basic " + tokenOf(Operator), tokenOf(Operator)} {
				assert.Equal(t, http.StatusUnauthorized, s.send("", method, path, "", "Authorization", header).status, path)
			}
			if method == http.MethodGet {
				continue
			}
			assert.Equal(t, http.StatusForbidden, s.send(Viewer, method, path, "").status, path)
			assert.Equal(t, http.StatusForbidden, s.send(Operator, method, path, "", "Sec-Fetch-Site", "cross-site").status, path)
			assert.Equal(t, http.StatusForbidden, s.send(Operator, method, path, "", "Origin", "http://elsewhere.example").status, path)
			assert.Equal(t, http.StatusBadRequest, s.send(Operator, method, path, "").status, "%s lacks its name", path)
			if s.send(Service, method, path, "").status != http.StatusForbidden {
				assert.Contains(t, forServices, path)
			}
		}
	}
	assert.Zero(t, s.link.Calls.Load(), "a refused request reaches no further")

	_, err = New(s.Client, nil)
	assert.ErrorContains(t, err, "choose who may use it")
	for authorize, status := range map[*Authorizer]int{new(Anyone(Viewer)): http.StatusOK, new(Anyone("")): http.StatusUnauthorized} {
		handler, err := New(s.Client, *authorize)
		require.NoError(t, err)
		for path, want := range map[string]int{"/x/": http.StatusOK, "/x/main.js": http.StatusOK, "/x/api/v1/jobs": status} {
			w := httptest.NewRecorder()
			http.StripPrefix("/x/", handler).ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
			assert.Equal(t, want, w.Code, path)
			assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
		}
	}
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	t.Parallel()
	s := serve(t, rotatest.Start(t, 1, declare(succeed, job.Spec{Name: "settle", Schedule: "@daily"})))
	for _, c := range []struct {
		request, body string
		status        int
		reason        string
	}{
		{"GET /nothing", "", 404, "has no"},
		{"GET /job/pause?name=settle", "", 405, "only POST"},
		{"GET /job?name=absent", "", 404, "not_found"},
		{"GET /queue?name=settle", "", 404, "is a job"},
		{"GET /jobs?limit=1001", "", 400, "from 1 to 1000"},
		{"GET /jobs?health=fine", "", 400, "not one of"},
		{"GET /jobs?q=%zz", "", 400, "invalid URL escape"},
		{"GET /jobs?q=" + strings.Repeat("x", maxQuery), "", 414, "too_large"},
		{"GET /job/why?name=settle&at=2027-01-01T00:00:00+08:00", "", 400, "%2B"},
		{"GET /job/runs?name=settle&outcome=fine", "", 400, "not succeeded"},
		{"POST /job/pause?name=settle&shard=0", "", 400, "no parameter"},
		{"POST /job/pause?name=settle&name=other", "", 400, "2 times"},
		{"POST /job/pause?name=settle", `{"shard": 0}`, 400, "unknown field"},
		{"POST /job/pause?name=settle", `{} {"shards": [0]}`, 400, "has more text"},
		{"POST /job/trigger?name=settle", `{"shards": []}`, 400, "shards: is empty"},
		{"POST /job/pause?name=settle", `{"Shards": [ ]}`, 400, "shards: is empty"},
		{"POST /job/kill?name=settle", "", 400, "shard: is required"},
		{"POST /job/override?name=settle", "{}", 400, "no setting"},
		{"POST /job/override?name=settle", `{"schedule": "soon"}`, 400, "Schedule"},
		{"POST /tasks?queue=timeouts", "{}", 400, "has 0 entries"},
		{"POST /tasks?queue=timeouts", "{\"tasks\": [{\"id\": \"\xff\"}]}", 400, "not UTF-8"},
		{"POST /tasks?queue=timeouts", strings.Repeat(" ", maxBody+1), 413, "too_large"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		r := s.send(Operator, method, path, c.body)
		assert.Equal(t, c.status, r.status, "%.80s", c.request)
		assert.Contains(t, r.body, c.reason)
	}
	assert.Empty(t, s.trail())
}

func TestAServiceTriggersAndSubmits(t *testing.T) {
	t.Parallel()
	names := []string{".", "..", "a//b/", "%2F", markup}
	var specs []job.Spec
	for _, name := range names {
		specs = append(specs, job.Spec{Name: name, Schedule: "@manual"})
	}
	s := serve(t, rotatest.Start(t, 1, declare(succeed, specs...)))
	later := s.Now().Add(time.Hour).Truncate(time.Second)
	for _, name := range names {
		request := parse[rota.Request](t, s.post(Service, at("/job/trigger", "name", name), "\uFEFF{\"param\": \"p\"}\r\n"))
		assert.Equal(t, "p", s.WaitEnded(1, rotatest.Job(name))[0].Param)
		s.WaitUntil("the request is done", func() bool {
			return get[rota.Progress](s, at("/job/request", "name", name, "id", fmt.Sprint(request.ID))).Done
		})

		body, _ := json.Marshal(tasksBody{[]job.Task{{ID: name, At: later}}})
		s.post(Service, "/tasks?queue=timeouts", string(body))
		assert.Equal(t, name, get[rota.TaskStatus](s, at("/task", "queue", "timeouts", "id", name)).ID)
		s.post(Service, at("/task/cancel", "queue", "timeouts", "id", name), "")
		assert.Equal(t, http.StatusNotFound, s.send(Service, http.MethodPost, at("/task/cancel", "queue", "timeouts", "id", name), "").status)
	}

	require.NoError(t, s.Client.PutTask(t.Context(), "timeouts", job.Task{ID: "binary", At: later, Param: "\xff\x00"}))
	s.post(Service, "/task/reschedule?queue=timeouts&id=binary", `{"at": "2020-01-01T00:00:00Z"}`)
	assert.Equal(t, "\xff\x00", s.WaitEnded(1, rotatest.Task("binary"))[0].Param)

	r := s.send(Service, http.MethodPost, "/task/reschedule?queue=timeouts&id=binary", `{"at": "2099-01-01T00:00:00Z"}`)
	assert.Equal(t, http.StatusNotFound, r.status, r.body)

	assert.Equal(t, strings.Repeat("checkout: trigger", len(names)), strings.Join(s.trail(), ""))
}

func TestOperatorActions(t *testing.T) {
	t.Parallel()
	s := serve(t, rotatest.Start(t, 1, declare(func(ctx context.Context, run job.Run) error {
		if run.TaskID != "" {
			return errors.New("no")
		}
		<-ctx.Done()
		return ctx.Err()
	}, job.Spec{Name: "settle", Schedule: "0 0 1 1 *", Shards: 2})))
	var want []string
	act := func(action, path, body string) response {
		t.Helper()
		want = append([]string{"on-call: " + action}, want...)
		return s.post(Operator, path, body)
	}
	// An operator's next read shows the action, although reads are cached.
	settle := func() jobReply { return parse[jobReply](t, s.send(Operator, http.MethodGet, "/job?name=settle", "")) }

	assert.False(t, settle().Paused)
	act("pause", "/job/pause?name=settle", "")
	assert.True(t, settle().Paused)
	act("resume and catch up", "/job/resume?name=settle", `{"catchUp": true}`)
	act("pause", "/job/pause?name=settle", `{"shards": [1]}`)
	assert.Equal(t, []bool{false, true}, []bool{settle().Shards[0].Paused, settle().Shards[1].Paused})
	act("resume", "/job/resume?name=settle", `{"shards": [1]}`)

	request := parse[rota.Request](t, act("backfill", "/job/backfill?name=settle", `{"from": "2001-01-01T00:00:00Z", "to": "2003-01-01T00:00:00Z", "shards": [1]}`))
	assert.Equal(t, 3, request.Runs)
	s.WaitStarted(1, rotatest.Job("settle"))
	act("cancel backfill", at("/job/request/cancel", "name", "settle", "id", fmt.Sprint(request.ID)), "")
	assert.Equal(t, http.StatusNotFound, s.send(Operator, http.MethodPost, "/job/kill?name=settle", `{"shard": 1, "scheduledAt": "2000-01-01T00:00:00Z"}`).status)
	act("kill", "/job/kill?name=settle", `{"shard": 1, "scheduledAt": "`+request.First.Format(time.RFC3339)+`"}`)
	assert.ErrorIs(t, s.WaitEnded(1, rotatest.Job("settle"))[0].CancelCause, job.ErrKilled)
	s.WaitUntil("history has the kill", func() bool {
		return len(get[runsReply](s, "/job/runs?name=settle&shard=1&outcome=failed,lost").Runs) == 1
	})
	first := act("trigger", "/job/trigger?name=settle", `{"shards": [0], "idempotencyKey": "k"}`).body
	assert.Equal(t, first, s.send(Service, http.MethodPost, "/job/trigger?name=settle", `{"shards": [0], "idempotencyKey": "k"}`).body)
	assert.Equal(t, http.StatusConflict, s.send(Service, http.MethodPost, "/job/trigger?name=settle", `{"idempotencyKey": "k"}`).status)
	act("reset", "/job/reset?name=settle", `{"shard": 0}`)

	act("put task", "/tasks?queue=timeouts", `{"tasks": [{"id": "t"}]}`)
	s.WaitEnded(1, rotatest.Task("t"))
	assert.Equal(t, 1, get[queuesReply](s, "/queues").Queues[0].Tasks.Failed)
	act("retry task", "/task/retry?queue=timeouts&id=t", "")
	s.WaitEnded(2, rotatest.Task("t"))
	act("delete task", "/task/delete?queue=timeouts&id=t", "")
	assert.Empty(t, get[rota.TaskPage](s, "/tasks?queue=timeouts").Tasks)
	act("put task", "/tasks?queue=timeouts", `{"tasks": [{"id": "u"}]}`)
	s.WaitEnded(1, rotatest.Task("u"))
	assert.JSONEq(t, `{"deleted": 0}`, s.post(Operator, "/tasks/delete-failed?queue=timeouts", `{"before": "2000-01-01T00:00:00Z"}`).body)
	assert.Equal(t, http.StatusBadRequest, s.send(Operator, http.MethodPost, "/tasks/delete-failed?queue=timeouts", `{"prefix": ""}`).status)
	assert.JSONEq(t, `{"deleted": 1}`, act("delete task", "/tasks/delete-failed?queue=timeouts", "").body)

	act("drain", "/node/drain?name=node-1", "")
	assert.True(t, get[nodesReply](s, "/nodes").Nodes[0].Drained)
	act("undrain", "/node/undrain?name=node-1", "")
	s.Nodes()[0].Stop()
	act("delete", "/job/delete?name=settle", "")
	assert.Empty(t, get[jobsReply](s, "/jobs?kind=scheduled").Jobs)
	assert.Equal(t, want, s.trail())
}

func FuzzCall(f *testing.F) {
	f.Add("name=a&offset=3&limit=2", `{"shards": [1]}`)
	f.Add("name=%ff;&limit=-1", "\uFEFF{}]")
	f.Fuzz(func(t *testing.T, query, body string) {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		r.URL.RawQuery = query
		c := &call{w: httptest.NewRecorder(), r: r}
		if c.parseQuery("name offset? limit?") == nil {
			assert.NotEmpty(t, c.text("name"))
			assert.LessOrEqual(t, len(pageOf(c.pageRange(), make([]none, 2*maxLimit))), maxLimit)
		}
		if parsed, err := decode[pauseBody](c); err == nil && parsed.Shards != nil {
			assert.True(t, json.Valid([]byte(strings.TrimSpace(strings.TrimPrefix(body, "\uFEFF")))))
		}
	})
}
