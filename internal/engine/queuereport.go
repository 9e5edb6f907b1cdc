package engine

import (
	"cmp"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// reportEvery is how often the node tells operators of its queues, while it has tasks.
const reportEvery = time.Second

// startQueueReports is called under tasks.mu while the node has any task to run soon.
func (e *Engine) startQueueReports() {
	session := e.session.Load()
	if session == nil || session == e.tasks.reportingTo || session.Context().Err() != nil {
		return
	}
	e.tasks.reportingTo = session
	e.tasks.wg.Go(func() { e.reportQueues(session) })
}

// reportQueues stores the reports that have changed, until none is left or the session ends.
func (e *Engine) reportQueues(session *store.Session) {
	var stored map[string]store.QueueReport
	for {
		select {
		case <-time.After(reportEvery):
		case <-session.Context().Done():
			return
		}
		now := e.clock.Read()
		e.tasks.mu.Lock()
		current := e.tasks.reports(now.Wall, now.Mono)
		done := len(current) == 0 && len(stored) == 0 && len(e.tasks.flights) == 0
		if done && e.tasks.reportingTo == session {
			e.tasks.reportingTo = nil
		}
		e.tasks.mu.Unlock()
		if done {
			return
		}

		changes := map[string]store.QueueReport{}
		for _, reports := range []map[string]store.QueueReport{stored, current} {
			for name := range reports {
				if stored[name] != current[name] {
					changes[name] = current[name]
				}
			}
		}
		if len(changes) > 0 {
			_ = session.ReportQueues(changes) // It fails only with the session.
		}
		stored = current
	}
}

// reports describes each queue that has a task which is running or late. It is called under mu.
func (t *tasks) reports(wall, mono time.Time) map[string]store.QueueReport {
	reports, cancelled := map[string]store.QueueReport{}, map[*taskCall]time.Time{}
	waits := func(p *partition, id string, due int64) {
		// A hint of 0 only says that the task must be read.
		if due <= 0 || due > wall.Add(-reportEvery).UnixMilli() || p.view == nil {
			return
		}
		if report, at := reports[p.queue.name], time.UnixMilli(due).UTC(); report.Oldest.Due.IsZero() || at.Before(report.Oldest.Due) {
			report.Oldest = store.TaskDue{ID: id, Partition: p.index, Due: at}
			reports[p.queue.name] = report
		}
	}
	for _, f := range t.flights {
		switch f.stage {
		case waiting, isolated:
			waits(f.partition, f.id.ID, store.DueMillis(f.stored.Task.Due()))
		case claiming:
			report := reports[f.id.Queue]
			report.Running++
			if f.call != nil && f.call.stuck(mono, t.cancelled, cancelled) {
				report.Stuck++
			}
			if due := f.call.heldBack(wall); !due.IsZero() && (report.HeldBack.Due.IsZero() || due.Before(report.HeldBack.Due)) {
				report.HeldBack = store.TaskDue{ID: f.id.ID, Partition: f.id.Partition, Due: due}
			}
			reports[f.id.Queue] = report
		}
	}
	t.cancelled = cancelled
	for _, p := range t.open {
		if id, due, ok := p.hints.First(); ok {
			waits(p, id, due)
		}
	}
	return reports
}

// heldBack returns when the next run of a recurring task fell due, if this call keeps it waiting.
func (c *taskCall) heldBack(now time.Time) (due time.Time) {
	if c == nil || now.Sub(c.began) < reportEvery {
		return due
	}
	if next := c.task.HeldBack(c.began); next.Before(now) {
		return next
	}
	return due
}

// stuck reports whether the handler was cancelled a while ago. seen is when each call was
// first seen to be cancelled, as of the report before, and next gets that for this one.
func (c *taskCall) stuck(now time.Time, seen, next map[*taskCall]time.Time) bool {
	if c.ctx.Err() != nil {
		next[c] = cmp.Or(seen[c], now)
		if now.Sub(next[c]) >= scheduler.StuckAfter {
			return true
		}
	}
	return c.timeout > 0 && now.Sub(c.started)-scheduler.StuckAfter > c.timeout
}

// claimed counts the tasks from the start of their claim until their end is stored.
func (t *tasks) claimed() (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.flights {
		if f.stage == claiming || f.stage == ending {
			n++
		}
	}
	return n
}
