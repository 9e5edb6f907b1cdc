package engine

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// mirror is what makes a shard a broadcast's. Such a shard keeps its record in
// memory, so it needs neither a plan nor a lease, and shows etcd a copy when it can.
type mirror struct {
	record scheduler.Record
	notes  []scheduler.HistoryEntry
	// shown is what the last copy was sent under. It is zero while one is owed.
	shown   mirrored
	sending *store.Session
	starts  starts
}

type mirrored struct {
	session  *store.Session
	revision int64
}

const (
	// self is the owner of every broadcast's record.
	self = "self"
	// unstored is the revision of rules that only this node's code knows.
	unstored = -2
	// firstLook is how long broadcasts wait to learn of a pause or an override.
	firstLook = 2 * time.Second
)

// ownRules returns what a broadcast follows while etcd holds nothing for it.
func (e *Engine) ownRules(spec json.RawMessage) (*jobstate.Parsed, error) {
	var raw jobstate.RawSpec
	if err := json.Unmarshal(spec, &raw); err != nil {
		return nil, err
	}
	stored, err := json.Marshal(jobstate.NewRecord(raw, e.clock.Read().Wall))
	if err != nil {
		return nil, err
	}
	return jobstate.Parse(e.config.Namespace, stored, unstored)
}

func (e *Engine) startBroadcasts(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-e.clockChecked:
	case <-time.After(firstLook):
	}
	e.broadcasting.Store(true)
	e.refreshBroadcasts()
}

func (e *Engine) refreshBroadcasts() {
	for _, name := range e.catalog.broadcasts() {
		e.editJob(name, func(*jobState) {})
	}
}

// rewindBroadcasts follows a restore of etcd. Other shards read their records again.
func (e *Engine) rewindBroadcasts() {
	for _, s := range e.allShards() {
		t := s.lock()
		if s.mirror != nil && !s.retired {
			s.machine.Restored(t.Requests)
		}
		s.leave(&t)
	}
}

// selected reports whether this node carries a selector's labels.
func (e *Engine) selected(selector map[string]string) bool {
	for key, value := range selector {
		if own, ok := e.config.Node.Labels[key]; !ok || own != value {
			return false
		}
	}
	return true
}

// stepAlone steps a broadcast's shard, answering nearly all its reads and writes at once.
func (s *shard) stepAlone(t *turn) scheduler.Action {
	m := s.mirror
	for {
		s.readStarts(t)
		switch action := s.step(t); action.Kind {
		case scheduler.Read:
			s.machine.Loaded(m.load(t), math.MaxInt64)
		case scheduler.Store:
			s.saving, s.savers = append(s.saving, s.savers...), nil
			if !s.storeStart(action.Write) {
				s.storedAlone(t, action.Write)
			}
		default:
			m.starts.ran = m.starts.ran || action.Kind == scheduler.Start && !m.starts.stored.Started.IsZero()
			s.show(t)
			return action
		}
	}
}

// load returns the record to go on from. A node that had stopped for its clock's sake has
// one, unless that clock was fast and has taken it into the future.
func (m *mirror) load(t *turn) scheduler.Record {
	if m.record.State != "" && !m.record.Fresh && !m.record.Since.After(t.Now) {
		return m.record
	}
	// A node owes nothing from before it started.
	record := scheduler.Record{Fresh: true, After: t.Now}
	if n := len(t.Requests); n > 0 {
		last := t.Requests[n-1]
		record.Served = scheduler.Cursor{Revision: last.Revision, ID: last.ID, Runs: len(last.Fires)}
	}
	return record
}

func (s *shard) storedAlone(t *turn, w *scheduler.Write) {
	m := s.mirror
	s.stored(t, w, 0)
	m.record, m.shown = w.Record, mirrored{}
	for _, note := range w.History {
		if note.Recent == "" && len(m.notes) < scheduler.MaxRecent {
			m.notes = append(m.notes, note)
		}
	}
}

// show sends etcd a copy of the record, unless it has one or one is on its way.
func (s *shard) show(t *turn) {
	m, now := s.mirror, mirrored{s.engine.session.Load(), t.Job.Revision}
	if now.session == nil || now.revision == unstored || m.shown == now || m.sending == now.session || m.record.State == "" {
		return
	}
	m.shown, m.sending = now, now.session
	now.session.MirrorShard(s.job.name, t.Job, m.record, m.notes, func() {
		t := s.lock()
		if m.sending == now.session {
			m.sending = nil
		}
		s.leave(&t)
	})
	m.notes = nil
}

// showing reports whether the record's last copy is yet to be stored, and is worth waiting for.
func (s *shard) showing() bool {
	return s.mirror != nil && s.mirror.sending != nil && s.mirror.sending == s.engine.session.Load() &&
		s.engine.stage.Load() == serving
}
