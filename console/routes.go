package console

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota"
)

const (
	apiPath = "/api/v1"
	// callTimeout bounds a request's work in etcd.
	callTimeout = 15 * time.Second
)

// route is one operation of the API. Names travel in the query, as browsers and
// proxies rewrite a path that holds "..", "//" or "%2F".
type route struct {
	role Role
	// params lists the query's parameters. Those that end in "?" are optional.
	params string
	serve  func(*call) ([]byte, error)
}

// routes are by path, then by method.
func (s *server) routes() map[string]map[string]route {
	type methods = map[string]route
	get := func(params string, serve func(*call) ([]byte, error)) methods {
		return methods{http.MethodGet: {Viewer, params, serve}}
	}
	post := func(role Role, params string, serve func(*call) ([]byte, error)) methods {
		return methods{http.MethodPost: {role, params, serve}}
	}
	return map[string]methods{
		"/status":   get("", answer(s.status)),
		"/overview": get("", answer(s.overview)),
		"/activity": get("span?", answer(s.chart)),
		"/map":      get("job? q? from? to? columns?", answer(s.shardMap)),
		"/audit":    get("q? offset? limit?", answer(s.audit)),

		"/jobs":               get("q? health? kind? offset? limit?", answer(s.jobs)),
		"/job":                get("name look? shard? offset? limit?", answer(s.job)),
		"/job/runs":           get("name shard? outcome? from? to? limit?", answer(s.runs)),
		"/job/timeline":       get("name", answer(s.timeline)),
		"/job/windows":        get("name shard? task? from? to? offset? limit?", answer(s.windows)),
		"/job/why":            get("name at? shard?", answer(s.why)),
		"/job/graph":          get("name", answer(s.graph)),
		"/job/fires":          get("name schedule? timeZone?", answer(s.preview)),
		"/job/request":        get("name id", answer(s.progress)),
		"/job/trigger":        post(Service, "name", request(s.client.Trigger)),
		"/job/rerun":          post(Operator, "name", request(s.client.Rerun)),
		"/job/dismiss":        post(Operator, "name", answer(s.dismiss)),
		"/job/backfill":       post(Operator, "name", request(s.client.Backfill)),
		"/job/request/cancel": post(Operator, "name id", action(s.cancelRequest)),
		"/job/pause":          post(Operator, "name", action(s.pause)),
		"/job/resume":         post(Operator, "name", action(s.resume)),
		"/job/kill":           post(Operator, "name", action(s.kill)),
		"/job/reset":          post(Operator, "name", action(s.reset)),
		"/job/override":       post(Operator, "name", action(s.override)),
		"/job/restore":        post(Operator, "name", onName(s.client.Restore)),
		"/job/delete":         post(Operator, "name", onName(s.client.DeleteJob)),

		"/nodes":        get("", answer(s.nodes)),
		"/node/drain":   post(Operator, "name", onName(s.client.Drain)),
		"/node/undrain": post(Operator, "name", onName(s.client.Undrain)),

		"/queues": get("q? offset? limit?", answer(s.queues)),
		"/queue":  get("name", answer(s.queue)),
		"/tasks": {
			http.MethodGet:  {Viewer, "queue prefix? state? after? limit?", answer(s.tasks)},
			http.MethodPost: {Service, "queue", action(s.putTasks)},
		},
		"/tasks/delete-failed": post(Operator, "queue", answer(s.deleteFailed)),
		"/task":                get("queue id", answer(s.task)),
		"/task/reschedule":     post(Service, "queue id", action(s.reschedule)),
		"/task/cancel":         post(Service, "queue id", onTask(s.client.CancelTask)),
		"/task/retry":          post(Operator, "queue id", onTask(s.client.RetryTask)),
		"/task/delete":         post(Operator, "queue id", onTask(s.client.DeleteTask)),
	}
}

// answer makes JSON of a handler's result.
func answer[T any](serve func(*call) (T, error)) func(*call) ([]byte, error) {
	return func(c *call) ([]byte, error) {
		result, err := serve(c)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
}

func (s *server) serveAPI(routes map[string]map[string]route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		c := &call{w: w, r: r, ctx: ctx, anonymous: ctx, caller: s.authorize(r)}
		body, err := s.dispatch(c, routes[strings.TrimPrefix(r.URL.Path, apiPath)])

		header := w.Header()
		header.Set("Content-Type", "application/json")
		header.Set("Rota-Now", s.client.Now().Format(time.RFC3339Nano))
		if err != nil {
			problem := classify(err, r.Method)
			w.WriteHeader(problem.status)
			body, _ = json.Marshal(problem)
		} else if !c.oldest.IsZero() {
			header.Set("Rota-Age", formatSeconds(s.clock().Sub(c.oldest)))
		}
		_, _ = w.Write(append(body, '\n')) // An error means that the caller has gone.
	}
}

func (s *server) dispatch(c *call, methods map[string]route) ([]byte, error) {
	route, allowed := methods[c.r.Method]
	switch {
	case c.caller.Role.rank() < 0:
		c.w.Header().Set("WWW-Authenticate", `Bearer realm="rota"`)
		return nil, refuse(http.StatusUnauthorized, "unauthorized", "the request has no valid token or login")
	case s.origins.Check(c.r) != nil:
		return nil, refuse(http.StatusForbidden, "forbidden", "a page of another origin may not change anything")
	case methods == nil:
		return nil, refuse(http.StatusNotFound, "no_route", "the API has no %s", c.r.URL.Path)
	case !allowed:
		others := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		c.w.Header().Set("Allow", others)
		return nil, refuse(http.StatusMethodNotAllowed, "no_route", "%s takes only %s", c.r.URL.Path, others)
	case c.caller.Role.rank() < route.role.rank():
		return nil, refuse(http.StatusForbidden, "forbidden", "this needs the %s role, and the caller is a %s", route.role, c.caller.Role)
	}
	if err := c.parseQuery(route.params); err != nil {
		return nil, err
	}
	c.caller.Name = cmp.Or(c.caller.Name, string(c.caller.Role))
	c.ctx = rota.WithActor(c.ctx, c.caller.Name)
	// Only an operator's writes expire the cache. A service writes so often that nothing would stay
	// cached.
	if c.r.Method != http.MethodGet && c.caller.Role == Operator {
		defer s.edits.Add(1)
	}
	return route.serve(c)
}
