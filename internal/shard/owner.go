package shard

import (
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// owner keeps a shard's record in etcd, and owns the shard for as long as the node's lease lasts.
type owner struct {
	*shard
	epoch epoch
	// stored is nil if the epoch has no session.
	stored host.Record
	// corrupt is why the stored record could not be read.
	corrupt error
}

// epoch is what a machine's knowledge belongs to. When any part of it changes the machine
// starts anew, and the answers to its reads and writes are ignored.
type epoch struct {
	session host.Session
	// created tells a job from an earlier one of the same name.
	created, generation int64
}

func (o *owner) prepare(st *step) {
	session := st.permit.Session
	if now := (epoch{session, st.view.created, st.Job.Generation}); now != o.epoch {
		o.restart(now, st)
	}
	if command := o.command.Load(); command != nil {
		st.Command = *command
	}
	if session == nil {
		st.Wanted = false
		return
	}
	st.Self = session.ID()
	st.Wanted = st.Wanted && st.permit.Refusal() == "" && st.clock.MayWork() && session.MayAcquire()
	// The step's own time was read before any wait for the lock, and so is too old for this.
	st.MayStart = session.Guard().AllowsStart(time.Now())
	if !st.MayStart {
		o.set.blocked.Store(true)
	}
}

func (o *owner) restart(next epoch, st *step) {
	if o.machine.Owned() {
		o.report(job.Released, -1, st)
	}
	o.workload.abandon()
	o.machine, o.epoch, o.stored, o.corrupt = scheduler.NewShard(o.index), next, nil, nil
	if next.session != nil {
		o.stored = next.session.Shard(o.id(), next.generation, st.Job.Spec.Shards)
	}
}

func (o *owner) carryOut(st *step, action scheduler.Action) (ended bool) {
	switch action.Kind {
	case scheduler.Read:
		o.read(st)
	case scheduler.Store:
		o.write(action.Write)
	}
	if o.corrupt != nil {
		st.warning = o.corrupt.Error()
	}
	return false
}

func (o *owner) busy(*step) bool { return false }

func (o *owner) read(st *step) {
	stored := o.stored
	stored.Load(st.Alive, func(read store.StoredShard) {
		o.update(func(*step) {
			switch {
			case o.stored != stored:
			case read.Err != nil:
				o.corrupt = read.Err
				o.machine.Unreadable()
			default:
				o.corrupt = nil
				o.machine.Loaded(read.Record, read.Revision)
			}
		})
	})
}

func (o *owner) write(w *scheduler.Write) {
	stored, tokenBase := o.stored, o.stored.TokenBase()
	o.workload.writeSent()
	stored.Store(w, func(revision int64, why scheduler.Refusal) {
		o.update(func(st *step) {
			switch {
			case o.stored != stored:
			case revision == 0:
				o.machine.Refused(why)
			default:
				if w.Record.Owner == "" {
					o.report(job.Released, -1, st)
				}
				o.machine.Stored(tokenBase + revision)
				if w.Acquire {
					o.report(job.Acquired, 1, st)
				}
				o.afterWrite(w, st)
			}
			w.Recycle()
		})
	})
}

func (o *owner) report(kind job.EventKind, change int64, st *step) {
	o.set.owned.Add(change)
	o.set.host.Emit(job.Event{Kind: kind, At: st.Now, Run: o.label()})
}

// label names the shard in an event that has no run.
func (s *shard) label() job.Run {
	return job.Run{Job: s.job.name, Shard: s.index, Token: s.machine.Record().Token}
}

// afterWrite tells the workload of a write that has landed, and reports the runs that it
// skipped or lost. No handler's return tells of those.
func (s *shard) afterWrite(w *scheduler.Write, st *step) {
	s.workload.writeStored()
	h := s.set.host
	for i := range w.History {
		entry := &w.History[i]
		if entry.Outcome != job.Missed && entry.Outcome != job.Lost {
			continue
		}
		fields := []zap.Field{
			zap.String("job", s.job.name), zap.Int("shard", s.index),
			zap.Time("scheduledAt", entry.ScheduledAt), zap.String("reason", entry.Error),
		}
		if entry.Outcome == job.Lost {
			h.Log.Error("a run is lost, and its window is open", fields...)
			continue
		}
		run := s.label()
		run.ScheduledAt = entry.ScheduledAt
		h.Emit(job.Event{Kind: job.Skipped, At: st.Now, Run: run, Fires: entry.Fires, Reason: entry.Error})
		h.Log.Info("skipped scheduled times", append(fields, zap.Int("fires", entry.Fires))...)
	}
}
