package browser

import (
	"context"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rota/rota"
	"github.com/rota/rota/console"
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
	// markup is a name that needs escaping in pages, paths and queries.
	markup = `<img src=x onerror="document.title='x'">/../订单 & 100%+?#`
)

func tokenOf(role console.Role) string { return "a-token-for-the-" + string(role) }

// site is a console below a path, with a link of its own to a cluster's etcd.
type site struct {
	*rotatest.Cluster
	t    *testing.T
	link *etcdtest.Link
	http *httptest.Server
}

func serve(t *testing.T, cluster *rotatest.Cluster) *site {
	s := &site{Cluster: cluster, t: t, link: &etcdtest.Link{}}
	client, err := rota.NewClient(etcdtest.Client(t, []string{cluster.Endpoint}, s.link.Options()...), cluster.Namespace)
	require.NoError(t, err)
	authorize, err := console.Tokens(map[string]console.Caller{
		tokenOf(console.Viewer):   {Name: "wallboard", Role: console.Viewer},
		tokenOf(console.Operator): {Name: "on-call", Role: console.Operator},
	})
	require.NoError(t, err)
	handler, err := console.New(client.WithClock(cluster.Now), authorize)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle(mount+"/", http.StripPrefix(mount, handler))
	s.http = httptest.NewServer(mux)
	t.Cleanup(s.http.Close)
	return s
}

// call makes an operator's request of the API, requires the status, and returns the body.
func (s *site) call(status int, method, path, body string) []byte {
	s.t.Helper()
	request, err := http.NewRequest(method, s.http.URL+mount+"/api/v1"+path, strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set("Authorization", "Bearer "+tokenOf(console.Operator))
	reply, err := s.http.Client().Do(request)
	require.NoError(s.t, err)
	defer func() { _ = reply.Body.Close() }()
	data, err := io.ReadAll(reply.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, status, reply.StatusCode, "%s", data)
	return data
}

// auditTrail returns who did what, newest first.
func (s *site) auditTrail() (lines []string) {
	entries, err := s.Client.Audit(s.t.Context())
	require.NoError(s.t, err)
	for _, e := range entries {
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
