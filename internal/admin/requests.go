package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/inspect"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/internal/rerun"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/status"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// MaxRequests is how many requests a job can have waiting.
const MaxRequests = 1000

// draft is one try at adding a request to a job.
type draft struct {
	*inspect.Job
	now connection.Time
	// waiting counts the job's stored requests.
	waiting int
}

// newDraft checks that a job can take a request, and gets the time.
func (w Writer) newDraft(ctx context.Context, name string, entry store.Entry) (d draft, err error) {
	d.Job = w.Decode(name, entry)
	d.waiting, err = w.Store.CountRequests(ctx, name)
	if err == nil {
		err = checkRequestable(&d.Job.Job, d.waiting)
	}
	if err == nil {
		d.now, err = w.Clock.ForRequest(ctx, name, entry)
	}
	return d, err
}

func checkRequestable(j *status.Job, waiting int) error {
	switch {
	case j.Corrupt != nil:
		return j.Corrupt
	case j.IsQueue:
		return errkind.Invalidf("it is a queue, which runs only tasks")
	case j.Parsed.Deleting:
		return errkind.Busyf("it is being deleted")
	case j.Parsed.ResizeUnderWay(j.Parsed.Spec.Shards):
		return errkind.Busyf("it is being resized; try again when that has ended")
	case waiting >= MaxRequests:
		return errkind.Busyf("it has %d requests waiting, which is the limit", waiting)
	}
	return nil
}

// identify gives q its ID and generation, and returns what the caller is told of it.
func (d *draft) identify(q *scheduler.Request) status.Request {
	q.ID, q.Generation = jobstate.TriggerTime(d.now.Time).UnixMicro(), d.Parsed.Generation
	request := d.Request(q)
	request.Made = 0
	return request
}

// storeRequest stores q in one transaction with another edit.
func (w Writer) storeRequest(ctx context.Context, d *draft, q *scheduler.Request, with store.Edit) error {
	edit := store.PutRequest(d.Name, d.Stored.Entry, q).And(with)
	// A rerun is always admitted, because it closes what has failed. Others need room for all that their runs can store.
	if q.Cause != job.Rerun {
		param := 0
		if q.Param != nil {
			param = store.TextBytes(*q.Param)
		}
		reserve := int64(cmp.Or(len(q.Only), d.Parsed.Spec.Shards)) * quota.RequestReserve(param, d.waiting)
		done, err := w.Store.Admit(ctx, store.Work{Bytes: edit.Bytes(w.Store) + reserve, Level: quota.Tasks})
		if err != nil {
			return err
		}
		defer done()
	}
	return w.applyAudited(ctx, edit, string(q.Cause), d.Name, describeRequest(q))
}

// describeRequest writes a request for the audit trail.
func describeRequest(q *scheduler.Request) string {
	text := names.Time(q.Fires[0])
	if n := len(q.Fires); n > 1 {
		text += " to " + names.Time(q.Fires[n-1])
		if q.Plan == nil {
			text = fmt.Sprintf("%d scheduled times, %s", n, text)
		}
	}
	if len(q.Only) > 0 {
		text += "; " + names.Shards(q.Only)
	}
	if q.Param != nil {
		text += fmt.Sprintf("; param %.200q", *q.Param)
	}
	return text
}

// CancelRequest withdraws what is left of a request.
func (w Writer) CancelRequest(ctx context.Context, name string, id int64) error {
	return w.WithJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		j, err := w.LoadJob(ctx, name, entry)
		if err != nil {
			return err
		}
		if queue, ok := store.DecodeQueue(entry); ok {
			return w.cancelTaskReruns(ctx, j, &queue, id)
		}
		q := j.Requests.Find(id)
		if q == nil {
			return notWaiting(id)
		}
		if request := j.Request(q); request.Made == request.Runs {
			return notWaiting(id)
		}
		if q.Cause == job.FollowUp {
			if err := w.openCancelled(ctx, j, q); err != nil {
				return err
			}
		}
		now, err := w.Clock.ForJob(ctx, name, entry)
		if err != nil {
			return err
		}
		layout := cmp.Or(q.Layout, &jobstate.Layout{Shards: j.Parsed.Spec.Shards})
		record := store.PutHistoryEntry(name, scheduler.HistoryEntry{
			Attempt: scheduler.Attempt{Outcome: job.Missed, Error: "an operator cancelled what was left of the " + string(q.Cause)},
			Shards:  layout.Shards, Only: q.Only, Generation: q.Generation, Of: layout.Generation,
			Cause: q.Cause, Request: id, Written: now.Time, Seq: int(q.Revision % 1000),
			Since: q.Since, ScheduledAt: q.Fires[len(q.Fires)-1], Fires: len(q.Fires),
		})
		return w.applyAudited(ctx, store.CancelRequest(name, entry, q).And(record), "cancel "+string(q.Cause), name, describeRequest(q))
	})
}

func notWaiting(id int64) error { return errkind.NotFoundf("no request %d is waiting", id) }

// openCancelled opens the window of a follow-up that is about to be cancelled, on each shard that
// has not started it. If the cancel then fails, the follow-up runs and its success closes the window.
func (w Writer) openCancelled(ctx context.Context, j *inspect.Job, q *scheduler.Request) error {
	if err := w.RequireMigrated(ctx, "cancelling a follow-up"); err != nil {
		return err
	}
	failure := window.Failure{
		Window: window.Window{Since: q.Since, At: q.Fires[0]}, Outcome: job.Lost, Error: "an operator cancelled the follow-up",
	}
	opener := store.NewWindowOpener(j.Name, *rerun.LayoutOf(&j.Job, q), j.Stored.Windows)
	var edits []store.Edit
	for i, stored := range store.ByIndex(j.Stored.Shards, len(j.Shards)) {
		if made, all := q.Progress(i, len(j.Shards), stored.Served); made != all && !j.Shards[i].Serves(q.ID) {
			edits = append(edits, opener.Open(i, failure)[0].And(store.IfShard(j.Name, q.Generation, &stored)))
		}
	}
	revisions, err := w.Session.ApplyEach(ctx, edits)
	return connection.CheckApplied(!slices.Contains(revisions, 0), err)
}
