package queue

import (
	"context"
	"errors"
	"time"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/store"
)

// admit asks for room for what a task adds beyond the reserve that it was accepted with. It
// returns only store.ErrFull: if etcd does not answer, the write will wait for it anyway.
func (q *queue) admit(session host.Session, work store.Work) (landed func(), _ error) {
	if work.Bytes <= 0 {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(session.Context(), 10*time.Second)
	defer cancel()
	landed, err := q.set.config.Admit(ctx, work)
	switch {
	case errors.Is(err, store.ErrFull):
		return nil, err
	case err != nil:
		return func() {}, nil
	}
	return landed, nil
}

// growth returns the most that a value grows by when one text in it replaces another.
func growth(from, to string) int64 {
	// etcd's pages can be half empty.
	return 2 * int64(store.TextBytes(to)-store.TextBytes(from))
}

// admitErrors shortens the errors that the tasks will store, if etcd has no room for all of them.
func (q *queue) admitErrors(session host.Session, tasks []*activeTask) (landed func()) {
	var bytes int64
	for _, t := range tasks {
		if e := t.end.ending; e != nil && store.TextBytes(e.ErrorText) > quota.ShortError {
			bytes += max(growth(t.stored.Task.Error, e.ErrorText), 0)
		}
	}
	landed, err := q.admit(session, store.Work{Bytes: bytes, Level: quota.Tasks, Optional: true})
	if err == nil {
		return landed
	}
	for _, t := range tasks {
		if e := t.end.ending; e != nil {
			e.ErrorText = store.ShortError(e.ErrorText)
		}
	}
	return func() {}
}
