// Package console is Rota's web console and its JSON API, as an http.Handler over a
// rota.Client. Its pages are embedded, and load nothing from elsewhere.
//
// It is not public by default: New needs an Authorizer, which gives each request a Role. The pages
// themselves hold no data, and are served to anyone. Writes from other origins are refused. The
// server that mounts it is responsible for TLS.
//
// It starts no goroutine, and reads etcd only for a request. Callers share those reads, and a
// costly one is repeated less often, so an answer can be some seconds old; a header says how old.
// Charts and shard moves are kept in memory, and cover only the time in which the console was open.
// See docs/console.md and docs/api.md.
package console

import (
	"embed"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rota/rota"
)

//go:embed assets
var assets embed.FS

// policy lets the page run only its own files, and turn no string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

type server struct {
	client    *rota.Client
	authorize Authorizer
	origins   http.CrossOriginProtection
	mux       http.ServeMux

	// clock times the cache. It is not the client's clock, which jumps in a test cluster.
	clock func() time.Time
	// edits counts operators' actions. Each one expires everything that was cached before it.
	edits atomic.Int64
	// answered is when the latest ping that etcd answered began.
	answered atomic.Pointer[time.Time]

	pings        readCache[struct{}, struct{}]
	clusterViews readCache[struct{}, *clusterView]
	auditLogs    readCache[struct{}, []rota.AuditEntry]
	statuses     readCache[string, rota.JobStatus]
	timelines    readCache[string, timeline]
	histories    readCache[runsKey, []rota.RunRecord]
	openWindows  readCache[windowsKey, []rota.OpenRange]
	explanations readCache[whyKey, rota.Explanation]
	counts       readCache[string, map[string]rota.TaskCounts]
	taskPages    readCache[tasksKey, rota.TaskPage]

	// latest is the view that the next is compared with.
	latest   atomic.Pointer[clusterView]
	activity activity
}

// New returns the console of the client's namespace. To serve it below a path,
// wrap it in http.StripPrefix, and open that path with its trailing slash.
func New(client *rota.Client, authorize Authorizer) (http.Handler, error) {
	switch {
	case client == nil:
		return nil, errors.New("console: the client is nil")
	case authorize == nil:
		return nil, errors.New("console: choose who may use it: console.Tokens, console.Anyone or an Authorizer of your own")
	}
	files, err := fs.Sub(assets, "assets")
	if err != nil {
		return nil, err
	}
	s := &server{client: client, authorize: authorize, clock: time.Now}
	s.pings.fixedExpiry = true
	s.mux.Handle("/", http.FileServerFS(files))
	s.mux.HandleFunc(apiPath+"/", s.serveAPI(s.routes()))
	return s, nil
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	// StripPrefix may have been given the trailing slash too.
	if !strings.HasPrefix(r.URL.Path, "/") {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, ""
	}
	s.mux.ServeHTTP(w, r)
}
