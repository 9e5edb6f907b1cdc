package shard

import (
	"time"

	"github.com/rota/rota/internal/queue"
	"github.com/rota/rota/internal/scheduler"
)

// partition is the workload of a queue's shard. Its record names no run, so the machine only
// acquires and releases it. Its tasks are claimed one by one, and do not hold the shard.
type partition struct {
	shard *shard
	// open is nil unless the shard is owned.
	open *queue.Partition
}

func (p *partition) decide(st *step) scheduler.Action {
	st.Requests = nil // It has no handler for runs.
	return p.shard.machine.Step(&st.Env)
}

func (p *partition) act(st *step, action scheduler.Action) (wake time.Time) {
	s := p.shard
	record := s.machine.Record()
	if !s.machine.Owned() || record.Owner == "" {
		p.abandon()
		return action.Wake
	}
	if p.open == nil {
		p.open = s.set.config.Queues.Open(s.id(), st.permit.Session, record.Token)
	}
	var work queue.Work
	if st.Wanted && st.MayStart && !st.Job.Paused() {
		work = queue.Work{Job: st.view.parsed, Handler: st.view.Handler, Workers: st.view.Workers}
	}
	p.open.Update(work)
	return action.Wake
}

func (p *partition) abandon() {
	if p.open != nil {
		p.open.Close()
		p.open = nil
	}
}

func (*partition) writeSent()      {}
func (*partition) writeStored()    {}
func (*partition) running() string { return "" }
