package store

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/rota/rota/internal/etcdtest"
)

// Etcd is a one-member cluster with the default quota.
type Etcd struct{ cluster *etcdtest.Cluster }

// StartEtcd returns once etcd takes requests.
func StartEtcd() (*Etcd, error) {
	cluster, err := etcdtest.Start(1)
	if err != nil {
		return nil, err
	}
	return &Etcd{cluster}, nil
}

// Address implements Server.
func (e *Etcd) Address() string { return e.cluster.Members[0].Endpoint }

// PID is the server's process.
func (e *Etcd) PID() int { return e.cluster.Members[0].Process().Pid }

// Close implements Server.
func (e *Etcd) Close() { e.cluster.Close() }

// Requests counts calls to the KV service, so not keep-alives or watches.
func (e *Etcd) Requests(ctx context.Context) (int, error) {
	counters, err := e.Counters(ctx)
	return int(counters.Requests), err
}

// Counters are totals from etcd's metrics.
type Counters struct{ Puts, Proposals, Requests float64 }

// Counters reads the metrics.
func (e *Etcd) Counters(ctx context.Context) (Counters, error) {
	families, err := e.scrape(ctx)
	if err != nil {
		return Counters{}, fmt.Errorf("read etcd's metrics: %w", err)
	}
	puts, proposals := families["etcd_mvcc_put_total"].GetMetric(), families["etcd_server_proposals_committed_total"].GetMetric()
	calls := families["grpc_server_started_total"].GetMetric()
	if len(puts) == 0 || len(proposals) == 0 || len(calls) == 0 {
		return Counters{}, fmt.Errorf("etcd at %s does not count its puts, proposals and calls", e.Address())
	}
	counters := Counters{Puts: puts[0].GetCounter().GetValue(), Proposals: proposals[0].GetGauge().GetValue()}
	for _, m := range calls {
		if slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == "etcdserverpb.KV" }) {
			counters.Requests += m.GetCounter().GetValue()
		}
	}
	return counters, nil
}

func (e *Etcd) scrape(ctx context.Context) (map[string]*dto.MetricFamily, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+e.Address()+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(response.Body)
}
