package engine

import (
	"context"
	"fmt"
	"time"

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
func (e *Engine) Status() Status {
	status := Status{
		Leader: e.term.Load() != nil, Shards: int(e.owned.Load()), Running: int(e.running.Load()),
		WritesFailing: e.problems.Has(store.Writing), Warnings: e.warnings.List(),
		Compactions: int(e.compactions.Load()), EarlyCompactions: int(e.earlyCompactions.Load()),
	}
	// In this order, as the node has its session before it gives up the standby's.
	standby, session := e.standby.Load(), e.session.Load()
	if session == nil {
		session, status.Standby = standby, standby != nil
	}
	if session != nil {
		status.Lease, status.Renewed = session.ID(), session.Guard().Holds(time.Now())
	}
	problem := ""
	switch stage := e.stage.Load(); {
	case stage == created || stage == stopped:
		status.Problems = []string{"not running"}
		return status
	case stage != serving:
		problem = "shutting down"
	case !e.working():
		problem = "the engine is stuck, so it lets its lease expire"
	case session == nil:
		problem = "not registered in etcd"
	case !status.Renewed:
		problem = "etcd has not renewed the lease, so no run starts"
	}
	if problem != "" {
		status.Problems = []string{problem}
	}
	status.Problems = append(status.Problems, e.problems.List()...)
	if n := e.events.Dropped(); n > 0 {
		status.Warnings = append(status.Warnings, fmt.Sprintf("the event hook is too slow: %d events were dropped", n))
	}
	return status
}

// answerPings tells a doctor how the node is, as nodes open no port.
func (e *Engine) answerPings(ctx context.Context, session *store.Session) {
	const most = 20
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.pinged:
		}
		status := e.Status()
		_ = session.Report(ctx, store.Report{
			Wall: e.clock.Read().Own, Problems: status.Problems, Warnings: status.Warnings[:min(len(status.Warnings), most)],
			Tasks: new(e.tasks.claimed()),
		})
	}
}
