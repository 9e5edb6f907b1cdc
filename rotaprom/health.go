package rotaprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rota/rota"
)

// Health returns a collector of what Node.Health says at each scrape.
func Health(node *rota.Node) prometheus.Collector {
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		h := node.Health()
		add := func(name, help string, value float64) { out <- gauge(prometheus.NewDesc(name, help, nil, nil), value) }
		add("rota_node_healthy", "1 if the node can work.", oneIf(h.Err() == nil))
		add("rota_node_lease_held", "1 if the node has a lease that etcd renews.", oneIf(h.Renewed))
		add("rota_node_writes_failing", "1 if the node's writes to etcd keep failing.", oneIf(h.WritesFailing))
		add("rota_node_warnings", "Number of warnings, which need an operator but do not stop the node.", float64(len(h.Warnings)))
		add("rota_node_leader", "1 if the node is the leader.", oneIf(h.Leader))
		add("rota_node_shards", "Shards and partitions that the node owns.", float64(h.Shards))
		add("rota_node_running", "Handlers in progress.", float64(h.Running))
		count := func(name, help string, n int) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.CounterValue, float64(n))
		}
		count("rota_node_compactions_total", "Compactions of etcd that the node made as leader.", h.Compactions)
		count("rota_node_early_compactions_total", "Compactions that left less than five minutes of history.", h.EarlyCompactions)
	})
}
