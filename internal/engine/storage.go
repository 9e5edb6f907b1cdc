package engine

import (
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

func (s *shard) read() {
	life := s.life
	s.keys.Load(s.engine.alive, func(stored store.StoredShard) {
		t := s.lock()
		if s.life == life {
			if s.corrupt = stored.Err; stored.Err != nil {
				s.machine.Unreadable()
			} else {
				s.machine.Loaded(stored.Record, stored.Revision)
			}
		}
		s.leave(&t)
	})
}

func (s *shard) store(w *scheduler.Write) {
	life, tokenBase := s.life, s.keys.TokenBase()
	s.saving, s.savers = append(s.saving, s.savers...), nil
	s.keys.Store(w, func(revision int64, why scheduler.Refusal) {
		t := s.lock()
		switch {
		case s.life != life:
		case revision == 0:
			s.machine.Refused(why)
		default:
			s.stored(&t, w, tokenBase+revision)
		}
		w.Recycle()
		s.leave(&t)
	})
}

func (s *shard) stored(t *turn, w *scheduler.Write, token int64) {
	if w.Record.Owner == "" {
		s.changedHands(job.Released, t)
	}
	s.machine.Stored(token)
	if w.Acquire {
		s.changedHands(job.Acquired, t)
	}
	for _, saver := range s.saving {
		saver <- nil
	}
	s.saving = nil
	for _, note := range w.History {
		s.tell(t, note)
	}
}
