package shard

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

const (
	// broadcastOwner is the owner in every broadcast's record.
	broadcastOwner = "self"
	// Unstored is the revision of a broadcast that only this node's code knows.
	Unstored = -2
	// readStartsTimeout is how long a broadcast waits to learn of crashes. It then runs without knowing.
	readStartsTimeout = time.Second
)

// broadcaster keeps a broadcast's record in memory, so that it needs neither a plan nor a
// lease. It sends etcd a copy for operators when it can.
type broadcaster struct {
	*shard
	record scheduler.Record
	// history is yet to be sent.
	history []scheduler.HistoryEntry
	// copied is what the last copy was sent under. It is zero while the record is newer.
	copied struct {
		session  host.Session
		revision int64
	}
	// copying is the session that has a copy on its way, if any.
	copying host.Session

	// The rest is for crash isolation; see scheduler.BroadcastStart.

	// start is what this node has stored, and ran means that its handler has been called.
	start scheduler.BroadcastStart
	ran   bool
	// readAt is the job's revision when all nodes' starts were last read. liveStarts lists the nodes
	// that had one and were registered, since a process can restart before its old lease ends.
	readAt     int64
	liveStarts []string
	reading    bool
}

func (b *broadcaster) prepare(st *step) {
	st.Self, st.Wanted = broadcastOwner, st.Wanted && !st.clock.Refused()
	b.readStarts(st)
}

func (b *broadcaster) carryOut(st *step, action scheduler.Action) (ended bool) {
	switch action.Kind {
	case scheduler.Read:
		b.machine.Loaded(b.load(st), math.MaxInt64)
	case scheduler.Store:
		b.workload.writeSent()
		if !b.storeStart(st, action.Write) {
			b.stored(st, action.Write)
		}
	default:
		b.ran = b.ran || action.Kind == scheduler.Start && !b.start.Started.IsZero()
		b.sendCopy(st)
		return false
	}
	b.readStarts(st)
	return true
}

// busy waits for the last copy, except during a drain.
func (b *broadcaster) busy(st *step) bool {
	return b.copying != nil && b.copying == st.permit.Session && st.permit.Phase == host.Serving
}

// load returns the record to go on from. A node that had stopped because of its clock has
// one, unless that clock was fast and has taken it into the future.
func (b *broadcaster) load(st *step) scheduler.Record {
	if b.record.State != "" && !b.record.Fresh && !b.record.Since.After(st.Now) {
		return b.record
	}
	// A node makes no runs for the time before it started.
	record := scheduler.Record{Fresh: true, After: st.Now}
	if n := len(st.Requests); n > 0 {
		last := st.Requests[n-1]
		record.Served = scheduler.Cursor{Revision: last.Revision, ID: last.ID, Runs: len(last.Fires)}
	}
	return record
}

func (b *broadcaster) stored(st *step, w *scheduler.Write) {
	b.machine.Stored(0)
	b.afterWrite(w, st)
	b.record, b.copied.session = w.Record, nil
	for _, entry := range w.History {
		if entry.Recent == "" && len(b.history) < scheduler.MaxRecent {
			b.history = append(b.history, entry)
		}
	}
}

// sendCopy sends etcd the record, unless it has it or a copy is on its way.
func (b *broadcaster) sendCopy(st *step) {
	session, revision := st.permit.Session, st.Job.Revision
	upToDate := b.copied.session == session && b.copied.revision == revision
	// The name may since have been given to a job of another kind.
	stored := revision != Unstored && st.Job.Kind == jobstate.Broadcast
	if session == nil || !stored || upToDate || b.copying == session || b.record.State == "" {
		return
	}
	b.copied.session, b.copied.revision, b.copying = session, revision, session
	session.MirrorShard(b.job.name, st.Job, b.record, b.history, func() {
		b.update(func(*step) {
			if b.copying == session {
				b.copying = nil
			}
		})
	})
	b.history = nil
}

// readStarts learns of crashes before a first or suspect run, and holds that run back meanwhile.
func (b *broadcaster) readStarts(st *step) {
	stale := b.readAt != st.Job.Revision || slices.ContainsFunc(b.liveStarts, func(node string) bool { return !st.Alive(node) })
	idle := b.machine.Owned() && b.machine.Saved() && b.workload.running() == "" && b.start.Started.IsZero()
	if stale && idle && !b.reading && st.Wanted && b.machine.Record().Unproven() && st.permit.Connected() {
		b.reading, b.readAt, b.liveStarts = true, st.Job.Revision, nil
		b.set.host.Go(b.inheritCrashes)
	}
	st.MayStart = b.machine.Owned() && !b.reading
}

func (b *broadcaster) inheritCrashes() {
	ctx, cancel := context.WithTimeout(b.set.host.Values(), readStartsTimeout)
	defer cancel()
	starts, err := b.set.config.BroadcastStarts(ctx, b.job.name)
	b.update(func(st *step) {
		b.reading = false
		var dead []scheduler.BroadcastStart
		for node, start := range starts {
			if st.Alive(node) {
				b.liveStarts = append(b.liveStarts, node)
			} else {
				dead = append(dead, start)
			}
		}
		if err == nil {
			b.machine.Inherit(dead)
		}
		b.readStarts(st)
	})
}

// storeStart reports whether a write must wait for etcd, and if so completes it later.
func (b *broadcaster) storeStart(st *step, w *scheduler.Write) bool {
	start, ran := w.Record.BroadcastStart(), b.ran
	if start.Suspicion == b.start.Suspicion && start.Started.IsZero() == b.start.Started.IsZero() {
		return false
	}
	b.start, b.ran = start, ran && !start.Started.IsZero()
	if !st.permit.Connected() {
		return false
	}
	session := st.permit.Session
	b.set.host.Go(func() {
		// After a failure the run goes ahead all the same, and at worst a crash is miscounted.
		switch ctx, name := session.Context(), b.job.name; {
		case !start.Started.IsZero():
			_ = session.PutBroadcastStart(ctx, name, start)
		case ran:
			_ = session.ClearBroadcastStarts(ctx, name) // The run has not crashed its process.
		default:
			_ = session.RemoveBroadcastStart(ctx, name)
		}
		b.update(func(st *step) {
			b.stored(st, w)
			b.readStarts(st)
		})
	})
	return true
}
