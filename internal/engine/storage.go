package engine

import (
	"github.com/rota/rota/failover"
	"github.com/rota/rota/job"
	"github.com/rota/rota/registry"
)

func (s *shard) read() {
	life := s.life
	s.keys.Load(s.engine.alive, func(stored registry.StoredShard) {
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

func (s *shard) store(w *failover.Write) {
	life, tokenBase := s.life, s.keys.TokenBase()
	s.saving, s.savers = append(s.saving, s.savers...), nil
	s.keys.Store(w, func(revision int64, why failover.Refusal) {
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

func (s *shard) stored(t *turn, w *failover.Write, token int64) {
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
	for _, note := range w.Notes {
		s.tell(t, note)
	}
}
