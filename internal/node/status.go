package node

import (
	"fmt"
	"time"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/store"
)

// Status is what rota.Health reports.
type Status struct {
	Lease                          string
	Renewed, WritesFailing, Leader bool
	Standby                        bool
	Shards, Running                int
	Compactions, EarlyCompactions  int
	Problems, Warnings             []string
}

// Status describes the node now, with no I/O.
func (n *Node) Status() Status {
	m := n.member
	status := Status{
		Leader: m.term.Load() != nil, Shards: n.shards.Owned(), Running: int(n.host.Running.Load()),
		WritesFailing: n.problems.Has(store.Writing), Warnings: n.host.Warnings.All(),
		Compactions: int(m.compactions.Load()), EarlyCompactions: int(m.earlyCompactions.Load()),
	}
	// In this order, as the node has its session before it gives up the standby's.
	standby, permit := m.standby.Load(), n.host.Permit()
	session := permit.Session
	if session == nil && standby != nil {
		session, status.Standby = hostSession{standby}, true
	}
	if session != nil {
		status.Lease, status.Renewed = session.ID(), session.Guard().Holds(time.Now())
	}
	switch {
	case permit.Phase == host.Created || permit.Phase == host.Stopped:
		status.Problems = []string{"not running"}
		return status
	case permit.Phase != host.Serving:
		status.Problems = []string{"shutting down"}
	case !n.watcher.responsive():
		status.Problems = []string{"the node's scheduling loop is stuck, so the node lets its lease expire"}
	case session == nil:
		status.Problems = []string{"not registered in etcd"}
	case !status.Renewed:
		status.Problems = []string{"etcd has not renewed the lease, so no run starts"}
	}
	status.Problems = append(status.Problems, n.problems.All()...)
	if dropped := n.events.Dropped(); dropped > 0 {
		status.Warnings = append(status.Warnings, fmt.Sprintf("the event hook is too slow: %d events were dropped", dropped))
	}
	return status
}

// report is the node's answer to `rota doctor`.
func (n *Node) report() store.Report {
	const maxWarnings = 20
	status := n.Status()
	return store.Report{
		Wall: n.host.Clock.Read().Own, Problems: status.Problems, Warnings: status.Warnings[:min(len(status.Warnings), maxWarnings)],
		Tasks: new(n.queues.Claimed()),
	}
}
