package admin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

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
func (w Writer) newDraft(ctx context.Context, name string, entry store.Entry) (*draft, error) {
	j := w.Decode(name, entry)
	waiting, err := w.Store.CountRequests(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case j.Corrupt != nil:
		return nil, j.Corrupt
	case j.IsQueue:
		return nil, errkind.Invalidf("it is a queue, which runs only tasks")
	case j.Parsed.Deleting:
		return nil, errkind.Busyf("it is being deleted")
	case j.Parsed.ResizeUnderWay(j.Parsed.Spec.Shards):
		return nil, errkind.Busyf("it is being resized; try again when that has ended")
	case waiting >= MaxRequests:
		return nil, errkind.Busyf("it has %d requests waiting, which is the limit", waiting)
	}
	now, err := w.Clock.ForRequest(ctx, name, entry)
	return &draft{j, now, waiting}, err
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
	for i, stored := range scheduler.ByIndex(j.Stored.Shards, len(j.Shards)) {
		if made, all := q.Progress(i, len(j.Shards), stored.Served); made != all && !j.Shards[i].Serves(q.ID) {
			edits = append(edits, opener.Open(i, failure)[0].And(store.IfShard(j.Name, q.Generation, &stored)))
		}
	}
	revisions, err := w.Session.ApplyEach(ctx, edits)
	return connection.CheckApplied(!slices.Contains(revisions, 0), err)
}

// ErrKeyReused is rota.ErrKeyReused.
var ErrKeyReused = errors.New("it was used for a trigger with other shards or another parameter")

// Trigger is rota.Trigger.
type Trigger struct {
	Shards         []int
	Param          *string
	IdempotencyKey string
}

func (t Trigger) validate(name string) error {
	if err := names.Check(t.IdempotencyKey); err != nil && t.IdempotencyKey != "" {
		return errkind.Invalidf("IdempotencyKey: %w", err)
	}
	if t.Param != nil {
		if err := (job.Spec{Name: name, Schedule: "@manual", Param: *t.Param}).Validate(); err != nil {
			return errkind.Invalid(errors.Unwrap(err)) // FromJob names the job.
		}
	}
	return names.RefuseEmpty(t.Shards)
}

// digest is the same for triggers that ask for the same runs. It is stored, so it must not change.
func (t Trigger) digest() string {
	arguments := fmt.Append(nil, names.SortedSet(t.Shards))
	if t.Param != nil {
		arguments = append(append(arguments, '='), *t.Param...)
	}
	sum := sha256.Sum256(arguments)
	return fmt.Sprintf("%x", sum[:16])
}

func (w Writer) Trigger(ctx context.Context, name string, t Trigger) (status.Request, error) {
	return w.FromJob(ctx, name, func(ctx context.Context, entry store.Entry) (first status.Request, _ error) {
		if err := t.validate(name); err != nil {
			return first, err
		}
		key, inUse, err := w.readKey(ctx, name, t)
		if err != nil {
			return first, err
		}
		if !inUse {
			return w.storeTrigger(ctx, name, entry, t, key.Revision)
		}
		first = status.Request{Job: name, ID: key.Request, Cause: job.Triggered, First: key.At, Last: key.At, Runs: key.Runs}
		if !key.All {
			first.Shards = names.SortedSet(t.Shards)
		}
		return first, nil
	})
}

// readKey reads the trigger's idempotency key, if it has one.
func (w Writer) readKey(ctx context.Context, name string, t Trigger) (key store.TriggerKey, inUse bool, err error) {
	if t.IdempotencyKey == "" {
		return key, false, nil
	}
	key, err = w.Store.TriggerKey(ctx, name, t.IdempotencyKey)
	if err != nil || key.Revision == 0 {
		return key, false, err
	}
	now, err := w.Clock.Ask(ctx)
	switch {
	case err != nil, now.FromNodes && key.Expired(now.Time): // This program's clock alone must not free a key.
		return key, false, err
	case key.Arguments != t.digest():
		return key, true, errkind.Invalidf("idempotency key %q: %w", t.IdempotencyKey, ErrKeyReused)
	}
	return key, true, nil
}

func (w Writer) storeTrigger(ctx context.Context, name string, entry store.Entry, t Trigger, keyRevision int64) (none status.Request, _ error) {
	d, err := w.newDraft(ctx, name, entry)
	if err != nil {
		return none, err
	}
	only, err := names.PickShards(t.Shards, d.Parsed.Spec.Shards)
	if err == nil && d.Parsed.Spec.Broadcast {
		d.Job, err = w.LoadJob(ctx, name, entry) // It has one run for each node's record.
	}
	if err != nil {
		return none, err
	}
	at := jobstate.TriggerTime(d.now.Time)
	q := &scheduler.Request{Cause: job.Triggered, Fires: []time.Time{at}, Since: at, Only: only, Param: t.Param}
	request := d.identify(q)
	if request.Runs == 0 {
		return none, errkind.Invalidf("no live node runs it")
	}
	var putKey store.Edit
	if t.IdempotencyKey != "" {
		// Of two callers with one key, this refuses the second, who then reads the key.
		putKey = store.PutTriggerKey(name, t.IdempotencyKey, store.TriggerKey{
			Arguments: t.digest(), Request: request.ID, At: request.First, Runs: request.Runs, All: only == nil, Revision: keyRevision,
		})
	}
	if err := w.storeRequest(ctx, d, q, putKey); err != nil {
		return none, err
	}
	return request, nil
}
