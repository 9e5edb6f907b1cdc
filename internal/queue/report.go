package queue

import (
	"time"

	"github.com/rota/rota/internal/clock"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/store"
)

// reportInterval is how often the node tells operators about a queue that has active tasks.
const reportInterval = time.Second

// startReports is called under mu.
func (q *queue) startReports() {
	session := q.host.Permit().Session
	if len(q.active) > 0 && session != nil && session != q.reportingTo && session.Context().Err() == nil {
		q.reportingTo = session
		q.host.Go(func() { q.sendReports(session) })
	}
}

// sendReports stores the report whenever it has changed, until there is nothing to report or the session ends.
func (q *queue) sendReports(session host.Session) {
	var stored, none store.QueueReport
	for {
		ended := !q.host.Sleep(session.Context(), reportInterval)
		now := q.host.Clock.Read()
		q.mu.Lock()
		report := q.report(now)
		done := ended || report == none && stored == none && len(q.active) == 0
		if done && q.reportingTo == session {
			q.reportingTo = nil
		}
		q.mu.Unlock()
		if done {
			q.set.removeIfUnused(q)
			return
		}
		if report != stored {
			_ = session.ReportQueues(map[string]store.QueueReport{q.name: report}) // It fails only if the session ends.
			stored = report
		}
	}
}

// report describes the tasks that are running or late.
func (q *queue) report(now clock.Reading) (report store.QueueReport) {
	waits := func(p *Partition, id string, due int64) {
		// A hint of 0 only says that the task must be read.
		if due > 0 && due <= now.Wall.Add(-reportInterval).UnixMilli() && p.work.Job != nil {
			keepEarliest(&report.Oldest, store.TaskDue{ID: id, Partition: p.index, Due: time.UnixMilli(due).UTC()})
		}
	}
	for _, t := range q.active {
		switch {
		case t.onlyWaits():
			waits(t.partition, t.id.ID, store.DueMillis(t.stored.Task.Due()))
		case t.stage == working:
			report.Running++
			if t.call != nil {
				t.call.addTo(&report, now)
			}
		}
	}
	for _, p := range q.partitions {
		if id, due, ok := p.hints.First(); ok {
			waits(p, id, due)
		}
	}
	return report
}

// addTo reports a handler that is stuck, or keeps the next run of a recurring task waiting.
func (c *call) addTo(report *store.QueueReport, now clock.Reading) {
	if stuck := c.StuckAt(); !stuck.IsZero() && !now.Mono.Before(stuck) {
		report.Stuck++
	}
	if now.Wall.Sub(c.began) < reportInterval {
		return
	}
	if next := c.claimed.HeldBack(c.began); !next.IsZero() && next.Before(now.Wall) {
		keepEarliest(&report.HeldBack, store.TaskDue{ID: c.Run.TaskID, Partition: c.Run.Shard, Due: next})
	}
}

func keepEarliest(kept *store.TaskDue, other store.TaskDue) {
	if kept.Due.IsZero() || other.Due.Before(kept.Due) {
		*kept = other
	}
}
