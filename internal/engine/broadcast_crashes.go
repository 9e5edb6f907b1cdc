package engine

import (
	"context"
	"slices"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// startsPatience is how long a broadcast waits to read its starts. It then runs without them.
const startsPatience = time.Second

// starts is a broadcast's side of crash isolation; see failover.BroadcastStart.
type starts struct {
	// stored is this node's, and ran means that its handler has been called.
	stored scheduler.BroadcastStart
	ran    bool
	// readAt is the job's revision when all nodes' were last read, and alive lists the nodes
	// that had one and were registered. A process can restart before its old lease ends.
	readAt  int64
	alive   []string
	reading bool
}

// reachable returns the session if etcd has answered it lately, and else nil.
func (e *Engine) reachable() *store.Session {
	if session := e.session.Load(); session != nil && session.Guard().Holds(time.Now()) {
		return session
	}
	return nil
}

// readStarts learns of crashes before an unproven run, and holds that run back meanwhile.
func (s *shard) readStarts(t *turn) {
	st, e := &s.mirror.starts, s.engine
	stale := st.readAt != t.Job.Revision || slices.ContainsFunc(st.alive, func(node string) bool { return !t.Alive(node) })
	idle := s.machine.Owned() && s.machine.Saved() && s.attempt == nil && st.stored.Started.IsZero()
	if stale && idle && !st.reading && t.Wanted && s.machine.Record().Unproven() && e.reachable() != nil {
		st.reading, st.readAt, st.alive = true, t.Job.Revision, nil
		e.tasks.wg.Go(s.inheritCrashes)
	}
	t.MayStart = s.machine.Owned() && !st.reading
}

func (s *shard) inheritCrashes() {
	ctx, cancel := context.WithTimeout(s.engine.values, startsPatience)
	defer cancel()
	all, err := s.engine.store.BroadcastStarts(ctx, s.job.name)
	st, t := &s.mirror.starts, s.lock()
	defer s.leave(&t)
	st.reading = false
	if err != nil || s.retired {
		return
	}
	var dead []scheduler.BroadcastStart
	for node, start := range all {
		if t.Alive(node) {
			st.alive = append(st.alive, node)
		} else {
			dead = append(dead, start)
		}
	}
	s.machine.Inherit(dead)
}

// storeStart reports whether a write must wait for etcd, and if so completes it later.
func (s *shard) storeStart(w *scheduler.Write) bool {
	st, start := &s.mirror.starts, w.Record.BroadcastStart()
	if start.Suspicion == st.stored.Suspicion && start.Started.IsZero() == st.stored.Started.IsZero() {
		return false
	}
	session, ended := s.engine.reachable(), st.ran
	st.stored, st.ran = start, st.ran && !start.Started.IsZero()
	if session == nil {
		return false
	}
	s.engine.tasks.wg.Go(func() {
		// After a failure the run goes ahead all the same, and at worst a crash is miscounted.
		switch ctx, name := session.Context(), s.job.name; {
		case !start.Started.IsZero():
			_ = session.PutBroadcastStart(ctx, name, start)
		case ended:
			_ = session.ClearBroadcastStarts(ctx, name) // The run has not killed its process.
		default:
			_ = session.RemoveBroadcastStart(ctx, name)
		}
		t := s.lock()
		s.storedAlone(&t, w)
		s.leave(&t)
	})
	return true
}
