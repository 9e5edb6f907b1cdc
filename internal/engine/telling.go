package engine

import (
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

func (s *shard) changedHands(kind job.EventKind, t *turn) {
	if s.mirror != nil {
		return
	}
	if kind == job.Acquired {
		s.engine.owned.Add(1)
	} else {
		s.engine.owned.Add(-1)
	}
	s.engine.emit(job.Event{Kind: kind, At: t.clock.Wall, Run: s.label()})
}

func (s *shard) label() job.Run {
	return job.Run{Job: s.job.name, Shard: s.index, Token: s.machine.Record().Token}
}

// tell passes on the notes that no handler's return has told of.
func (s *shard) tell(t *turn, note scheduler.HistoryEntry) {
	if note.Outcome != job.Missed && note.Outcome != job.Lost {
		return
	}
	fields := []zap.Field{
		zap.String("job", s.job.name), zap.Int("shard", s.index),
		zap.Time("scheduledAt", note.ScheduledAt), zap.String("reason", note.Error),
	}
	switch note.Outcome {
	case job.Missed:
		run := s.label()
		run.ScheduledAt = note.ScheduledAt
		s.engine.emit(job.Event{Kind: job.Skipped, At: t.clock.Wall, Run: run, Fires: note.Fires, Reason: note.Error})
		s.engine.log.Info("skipped fires", append(fields, zap.Int("fires", note.Fires))...)
	case job.Lost:
		s.engine.log.Error("a run is lost, and its window is open", fields...)
	}
}

// futureSince is how far ahead Since may lie before it is reported.
const futureSince = time.Minute

// checkUp keeps the health board's entry for this shard true.
func (s *shard) checkUp(t *turn, action *scheduler.Action) {
	r, trouble := s.machine.Record(), ""
	if a := s.attempt; a != nil && a.orphaned {
		// The machine that would have noticed is gone.
		if stuckAt := a.stopped.Add(scheduler.StuckAfter); t.Now.Before(stuckAt) {
			action.Wake = stuckAt
		} else {
			trouble = stuck
		}
	}
	switch {
	case s.corrupt != nil:
		trouble = s.corrupt.Error()
	case !s.machine.Owned():
	case r.State == scheduler.Stuck:
		trouble = stuck
	case r.State == scheduler.Parked:
		trouble = fmt.Sprintf("parked, as its node died during %d attempts", r.Seen())
	case !r.Fresh && r.Since.Sub(t.Now) > futureSince:
		trouble = fmt.Sprintf("it has run up to %s, which lies in the future; wait, or reset it", r.Since.Format(time.RFC3339))
	}
	s.setTrouble(trouble)
}

const stuck = "stuck, as its handler ignores cancellation"

func (s *shard) setTrouble(trouble string) {
	if trouble == s.trouble {
		return
	}
	var err error
	if s.trouble = trouble; trouble != "" {
		err = errors.New(trouble)
	}
	s.engine.warnings.Set(fmt.Sprintf("%s shard %d", jobTopic(s.job.name), s.index), err)
}
