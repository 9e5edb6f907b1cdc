package rota

import (
	"context"
	"errors"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// admitTasks first takes the tasks for new. If there is no room for that, it reads them
// and asks only for what they add, so that a service can always put its tasks again.
func (c *Client) admitTasks(ctx context.Context, q *store.Queue, puts []taskPut) (asked store.Work, landed func(), err error) {
	for _, read := range []bool{false, true} {
		stored, readErr := c.readTasks(ctx, puts, read)
		if readErr != nil {
			return asked, nil, readErr
		}
		work := store.Work{Level: quota.Tasks, Queue: q.Spec.Name, Quota: q.Spec.Quota}
		for i, put := range puts {
			work.AddTask(c.store, put.id, put.fresh, stored[i].Task)
		}
		if work == asked {
			break
		}
		if work.Bytes+work.Reserve == 0 {
			work.Level = quota.Small // An edit still leaves history.
		}
		asked = work
		landed, err = c.admission.Admit(ctx, c.store, work)
		if !errors.Is(err, ErrFull) {
			break
		}
	}
	return asked, landed, err
}

// admitRequest asks for room for a trigger or a backfill, with all that its runs can leave.
// A rerun is always admitted, as it closes what has failed.
func (c *Client) admitRequest(ctx context.Context, edit store.Edit, q *scheduler.Request, shards, waiting int) (landed func(), _ error) {
	if q.Cause == job.Rerun {
		return func() {}, nil
	}
	if len(q.Only) > 0 {
		shards = len(q.Only)
	}
	param := 0
	if q.Param != nil {
		param = store.TextBytes(*q.Param)
	}
	bytes := edit.Bytes(c.store) + int64(shards)*quota.RequestReserve(param, waiting)
	return c.admission.Admit(ctx, c.store, store.Work{Bytes: bytes, Level: quota.Tasks})
}

// admitOverride asks for room for what an override adds to a job.
func (c *Client) admitOverride(ctx context.Context, was, next jobstate.Record) error {
	weigh := func(j jobstate.Record) (bytes int64) {
		for _, spec := range []jobstate.RawSpec{j.Wanted(), j.Override} {
			for _, value := range spec {
				bytes += int64(len(value))
			}
		}
		spec, _ := convert[job.Spec](j.Wanted()) // The caller has checked it.
		return bytes + int64(spec.Shards)*quota.ShardReserve
	}
	// An operator must be able to slow a job down however full etcd is.
	const always = 1 << 10
	bytes := weigh(next) - weigh(was)
	if bytes <= always {
		return nil
	}
	landed, err := c.admission.Admit(ctx, c.store, store.Work{Bytes: bytes, Level: quota.Tasks})
	if err == nil {
		landed()
	}
	return err
}
