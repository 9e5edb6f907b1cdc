package console

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more than one a core can run.
	_ = flag.Set("test.parallel", "4")
	os.Exit(m.Run())
}

const (
	mount = "/admin/rota"
	// markup is a name that is hard on pages, paths and queries.
	markup = `<img src=x onerror="document.title='x'">/../订单 & 100%+?#`
)

func tokenOf(role Role) string { return "a-token-for-the-" + string(role) }

// site is a console below a path, with a link of its own to a cluster's etcd.
type site struct {
	*rotatest.Cluster
	t       *testing.T
	link    *etcdtest.Link
	console *server
	http    *httptest.Server
}

func serve(t *testing.T, cluster *rotatest.Cluster, options ...grpc.DialOption) *site {
	s := &site{Cluster: cluster, t: t, link: &etcdtest.Link{}}
	client, err := rota.NewClient(etcdtest.Client(t, []string{cluster.Endpoint}, append(s.link.Options(), options...)...), cluster.Namespace)
	require.NoError(t, err)
	authorize, err := Tokens(map[string]Caller{
		tokenOf(Viewer): {"wallboard", Viewer}, tokenOf(Service): {"checkout", Service}, tokenOf(Operator): {"on-call", Operator},
	})
	require.NoError(t, err)
	handler, err := New(client.WithClock(cluster.Now), authorize)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle(mount+"/", http.StripPrefix(mount, handler))
	s.console, s.http = handler.(*server), httptest.NewServer(mux)
	t.Cleanup(s.http.Close)
	return s
}

// at writes a path with a query of keys and values.
func at(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return path + "?" + query.Encode()
}

type response struct {
	status int
	header http.Header
	body   string
}

// send makes a request of the API, with headers as keys and values.
func (s *site) send(role Role, method, path, body string, headers ...string) response {
	request, err := http.NewRequest(method, s.http.URL+mount+apiPath+path, strings.NewReader(body))
	require.NoError(s.t, err)
	if role != "" {
		request.Header.Set("Authorization", "Bearer "+tokenOf(role))
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	reply, err := s.http.Client().Do(request)
	require.NoError(s.t, err)
	defer func() { _ = reply.Body.Close() }()
	data, err := io.ReadAll(reply.Body)
	require.NoError(s.t, err)
	return response{reply.StatusCode, reply.Header, string(data)}
}

func parse[T any](t *testing.T, r response) (value T) {
	t.Helper()
	require.Equal(t, http.StatusOK, r.status, r.body)
	require.NoError(t, json.Unmarshal([]byte(r.body), &value))
	return value
}

// get reads current data, bypassing the cache.
func get[T any](s *site, path string) T {
	s.t.Helper()
	s.console.edits.Add(1)
	return parse[T](s.t, s.send(Viewer, http.MethodGet, path, ""))
}

func (s *site) post(role Role, path, body string) response {
	s.t.Helper()
	r := s.send(role, http.MethodPost, path, body)
	require.Equal(s.t, http.StatusOK, r.status, r.body)
	return r
}

func (s *site) trail() (lines []string) {
	for _, e := range get[auditReply](s, "/audit").Entries {
		lines = append(lines, e.Actor+": "+e.Action)
	}
	return lines
}

func succeed(context.Context, job.Run) error { return nil }

// declare registers the jobs and a queue, "timeouts", all with one handler.
func declare(handler job.Handler, specs ...job.Spec) rotatest.Setup {
	return func(n *rota.Node) error {
		for _, spec := range specs {
			if err := n.Register(spec, handler); err != nil {
				return err
			}
		}
		return n.RegisterQueue(job.Queue{Name: "timeouts", Partitions: 2, Retries: job.NoRetries}, handler)
	}
}

// failFrom fails the shards from this one up.
func failFrom(first int) job.Handler {
	return func(_ context.Context, run job.Run) error {
		if run.Shard >= first {
			return errors.New("the ledger is locked")
		}
		return nil
	}
}
