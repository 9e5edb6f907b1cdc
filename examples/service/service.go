package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/console"
	"github.com/rota/rota/rotaprom"
)

const (
	namespace = "service"
	// drainTimeout must fit in the terminationGracePeriodSeconds of kubernetes.yaml.
	drainTimeout = 20 * time.Second
)

// service keeps what operators use on a port of its own, which the public never reaches.
type service struct {
	node          *rota.Node
	public, admin *http.ServeMux
}

func newService(etcd *clientv3.Client, consoleToken string) (*service, error) {
	events := rotaprom.NewEvents(rotaprom.Options{})
	node, err := rota.NewNode(etcd, rota.Config{Namespace: namespace, DrainTimeout: drainTimeout, OnEvent: events.OnEvent})
	if err != nil {
		return nil, err
	}
	client, err := rota.NewClient(etcd, namespace)
	if err != nil {
		return nil, err
	}
	authorize, err := console.Tokens(map[string]console.Caller{consoleToken: {Name: "on-call", Role: console.Operator}})
	if err != nil {
		return nil, err
	}
	pages, err := console.New(client, authorize)
	if err != nil {
		return nil, err
	}
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(events, rotaprom.Health(node))

	s := &service{node, http.NewServeMux(), http.NewServeMux()}
	s.admin.Handle("/console/", http.StripPrefix("/console", pages))
	s.admin.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	// Liveness ignores Health, since a restart does not fix etcd.
	s.admin.HandleFunc("GET /livez", func(http.ResponseWriter, *http.Request) {})
	// Readiness uses Health, since every request here needs etcd. If yours do not, leave it out.
	s.admin.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := node.Health().Err(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	return s, reminders{client}.register(node, s.public)
}

// run serves until ctx ends or a part fails. The servers stop last, so that the probes
// answer, and requests that are still routed here are served, while the node drains.
func (s *service) run(ctx context.Context, public, admin net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopPublic, stopAdmin := start(public, s.public, cancel), start(admin, s.admin, cancel)
	err := s.node.Run(ctx)
	return errors.Join(err, stopPublic(), stopAdmin())
}

// start serves in the background, and calls ended when that ends.
func start(listener net.Listener, handler http.Handler, ended func()) (stop func() error) {
	server, result := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}, make(chan error, 1)
	go func() {
		defer ended()
		result <- server.Serve(listener)
	}()
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
		if err := <-result; !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
}
