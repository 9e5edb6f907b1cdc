package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
)

func (e *Engine) compacted(c quota.Compaction, before, after quota.Space) {
	fields := []zap.Field{
		zap.Int64("revision", c.Revision), zap.Duration("historyKept", c.Kept.Round(time.Second)),
		zap.Int64("inUseBefore", before.InUse), zap.Int64("inUseAfter", after.InUse), zap.Int64("quota", after.Quota),
	}
	e.compactions.Add(1)
	if c.Early() {
		e.earlyCompactions.Add(1)
		e.log.Warn("compacted etcd early, as this namespace's writes were about to fill it", fields...)
	} else {
		e.log.Info("compacted etcd", fields...)
	}
}

// admitGrowth asks for room for what an accepted task adds beyond its reserve. It returns
// only registry.ErrFull: if etcd does not answer, the write will wait for it anyway.
func (e *Engine) admitGrowth(session *store.Session, work store.Work) (landed func(), _ error) {
	if work.Bytes <= 0 {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(session.Context(), 10*time.Second)
	defer cancel()
	work.Quota, work.Accepted = e.config.Quota, true
	landed, err := e.admission.Admit(ctx, e.store, work)
	switch {
	case errors.Is(err, store.ErrFull):
		return nil, err
	case err != nil:
		return func() {}, nil
	}
	return landed, nil
}

// growth returns the most that a value takes more once one text in it has replaced another.
func growth(from, to string) int64 {
	// Pages can be half empty.
	return 2 * int64(store.TextBytes(to)-store.TextBytes(from))
}

// admitErrors has the flights store only the start of their errors, if there is no room for more.
func (e *Engine) admitErrors(session *store.Session, flights []*flight) (landed func()) {
	var bytes int64
	for _, f := range flights {
		if store.TextBytes(f.failure) > quota.ShortError {
			bytes += max(growth(f.stored.Task.Error, f.failure), 0)
		}
	}
	landed, err := e.admitGrowth(session, store.Work{Bytes: bytes, Level: quota.Tasks, Optional: true})
	if err == nil {
		return landed
	}
	for _, f := range flights {
		f.failure = store.ShortError(f.failure)
	}
	return func() {}
}

// SetResult implements job.Flow.
func (c *taskCall) SetResult(value string) error {
	if _, isSubTask := store.ParentOf(c.run.TaskID); isSubTask {
		landed, err := c.engine.admitGrowth(c.flight.partition.session, store.Work{Bytes: growth("", value), Level: quota.Progress})
		if err != nil {
			return fmt.Errorf("rota: setting a result: %w", err)
		}
		landed()
	}
	return c.call.SetResult(value)
}
