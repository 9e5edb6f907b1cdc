package rota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// MaxRequests is how many requests a job can have waiting.
const MaxRequests = 1000

// Request is a stored trigger, rerun, backfill or follow-up. Each shard makes its
// runs once, in order, taking turns with its schedule and never beside another run.
// They follow the job's timeout and retries. A pause holds back only follow-ups.
//
// If a call that makes one times out, look in JobStatus.Requests and Runs before you
// make it again. A trigger with an IdempotencyKey needs no such care.
type Request struct {
	Job   string    `json:"job"`
	ID    int64     `json:"id,string"`
	Cause job.Cause `json:"cause"`
	// First and Last are the earliest and the latest ScheduledAt.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Shards is empty for all of them.
	Shards []int `json:"shards,omitempty"`
	// Runs is how many it asks for, and Made how many have closed.
	Runs int `json:"runs"`
	Made int `json:"made"`
	// LeftOut counts the open windows that did not fit into a new rerun, which holds about
	// 40,000 separate ranges of them. The same call again asks for those.
	LeftOut int `json:"leftOut,omitempty"`
}

func (r Request) served() bool { return r.Made == r.Runs }

func (v *jobView) request(q *scheduler.Request) Request {
	request := Request{Job: v.name, ID: q.ID, Cause: q.Cause, Shards: q.Only}
	if len(q.Fires) == 0 {
		return request
	}
	request.First, request.Last = q.Fires[0], q.Fires[len(q.Fires)-1]
	for i := range v.Shards {
		made, all := q.Progress(v.Shards[i].Index, v.rules.Spec.Shards, v.Shards[i].Served)
		if q.Generation != v.rules.Generation {
			made = all
		}
		request.Made, request.Runs = request.Made+made, request.Runs+all
	}
	return request
}

// pick returns the shards in order, or nil if they are all.
func pick(shards []int, of int) ([]int, error) {
	if err := refuseEmpty(shards); err != nil {
		return nil, err
	}
	shards = sortedSet(shards)
	for _, shard := range shards {
		if shard < 0 || shard >= of {
			return nil, fmt.Errorf("shard %d: %w; the job has shards 0 to %d", shard, ErrNotFound, of-1)
		}
	}
	if len(shards) == of {
		return nil, nil
	}
	return shards, nil
}

// ask stores the request that build makes.
func (c *Client) ask(ctx context.Context, name string, build func(context.Context, *jobView) (*scheduler.Request, error)) (request Request, err error) {
	err = c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		request, err = c.storeRequest(ctx, name, entry, build, func(Request) store.Edit { return store.Edit{} })
		return err
	})
	return request, err
}

// storeRequest makes one try, in one transaction with the edit that also returns.
func (c *Client) storeRequest(ctx context.Context, name string, entry store.Entry,
	build func(context.Context, *jobView) (*scheduler.Request, error), also func(Request) store.Edit,
) (Request, error) {
	v := c.view(name, &store.StoredJob{Entry: entry}, nil)
	waiting, err := c.store.CountRequests(ctx, name)
	switch {
	case err != nil:
		return Request{}, err
	case v.invalid != nil:
		return Request{}, v.invalid
	case isQueue(entry):
		return Request{}, errIsQueue
	case v.rules.Deleting:
		return Request{}, errors.New("it is being deleted")
	case v.rules.ResizeUnderWay(v.rules.Spec.Shards):
		return Request{}, errors.New("it is being resized; ask again when that has ended")
	case waiting >= MaxRequests:
		return Request{}, fmt.Errorf("it has %d requests waiting, which is the limit", waiting)
	}
	now, err := c.clock.ForRequest(ctx, name, entry)
	if err != nil {
		return Request{}, err
	}
	v.now = now.Time
	q, err := build(ctx, v)
	if err != nil {
		return Request{}, err
	}
	q.ID, q.Generation = jobstate.TriggerTime(v.now).UnixMicro(), v.rules.Generation
	if v.rules.Spec.Broadcast {
		if v, err = c.loadView(ctx, name, entry); err != nil {
			return Request{}, err
		}
	}
	request := v.request(q)
	request.Made = 0
	if request.Runs == 0 {
		return Request{}, errors.New("no live node runs it")
	}
	edit := store.PutRequest(name, entry, q).And(also(request))
	if q.Cause != job.Triggered {
		// Of two callers who ask for the same past runs, the second must look again.
		touch, err := v.touchForPast(q, now.FromNodes)
		if err != nil {
			return Request{}, err
		}
		edit = edit.And(touch)
	}
	landed, err := c.admitRequest(ctx, edit, q, v.rules.Spec.Shards, waiting)
	if err != nil {
		return Request{}, err
	}
	defer landed()
	return request, c.act(ctx, edit, string(q.Cause), name, describe(q))
}

func describe(q *scheduler.Request) string {
	parts := []string{stamp(q.Fires[0])}
	if n := len(q.Fires); n > 1 && q.Plan != nil {
		parts[0] += " to " + stamp(q.Fires[n-1])
	} else if n > 1 {
		parts[0] = fmt.Sprintf("%d fires, %s to %s", n, parts[0], stamp(q.Fires[n-1]))
	}
	if len(q.Only) > 0 {
		parts = append(parts, names.Shards(q.Only))
	}
	if q.Param != nil {
		parts = append(parts, fmt.Sprintf("param %.200q", *q.Param))
	}
	return strings.Join(parts, "; ")
}

// Progress is how far a request has come.
type Progress struct {
	// Runs and Made are as in Request, but zero once the leader has cleared it away.
	Runs int  `json:"runs"`
	Made int  `json:"made"`
	Done bool `json:"done"`
	// Held, if set, says what keeps some shard from making its runs.
	Held string `json:"held,omitempty"`
	// Failures and Cancelled are set once it is Done. It has succeeded if neither is.
	// History holds only each shard's last 20 failures.
	Failures  []RunRecord `json:"failures,omitempty"`
	Cancelled bool        `json:"cancelled,omitempty"`
}

// Progress reads how far a request has come. It returns ErrNotFound for one that has
// left no trace in history.
func (c *Client) Progress(ctx context.Context, name string, id int64) (progress Progress, err error) {
	err = c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		v, err := c.loadValid(ctx, name, entry)
		if err != nil {
			return err
		}
		if queue, ok := store.DecodeQueue(entry); ok {
			progress, err = c.taskProgress(ctx, v, &queue, id)
			return err
		}
		q := v.Requests.Find(id)
		if q != nil {
			request := v.request(q)
			if progress = (Progress{Runs: request.Runs, Made: request.Made}); !request.served() {
				progress.Held = v.held(q)
				return nil
			}
		}
		// A run in hand outlasts a cancel.
		if slices.ContainsFunc(v.Shards, func(r store.StoredShard) bool { return r.Requested != nil && r.Requested.Cursor.ID == id }) {
			return nil
		}
		known := q != nil
		err = c.store.History(ctx, name, nil, func(_ string, note scheduler.HistoryEntry) {
			if note.Request != id {
				return
			}
			known, progress.Cancelled = true, progress.Cancelled || note.Outcome == job.Missed
			if run := runRecord(name, &note); run.Bad() {
				progress.Failures = append(progress.Failures, run)
			}
		})
		if err == nil && !known {
			return fmt.Errorf("request %d: %w", id, ErrNotFound)
		}
		progress.Done, progress.Failures = true, newest(progress.Failures, len(progress.Failures))
		return err
	})
	return progress, err
}

func (v *jobView) held(q *scheduler.Request) string {
	for i := range v.Shards {
		r := &v.Shards[i]
		if made, all := q.Progress(r.Index, v.rules.Spec.Shards, r.Served); made == all {
			continue
		}
		switch status := v.shardStatus(r); {
		case status.State == ShardNoNode:
			return fmt.Sprintf("shard %d has no node", r.Index)
		case status.State == ShardRunning && (r.Requested == nil || r.Requested.Cursor.ID != q.ID):
			return fmt.Sprintf("shard %d is busy with another run", r.Index)
		case status.State != ShardRunning && status.State != ShardIdle && (status.State != ShardPaused || r.Pinned() ||
			slices.ContainsFunc(v.Requests, func(q *scheduler.Request) bool { return q.Cause == job.FollowUp })):
			return fmt.Sprintf("shard %d is %s", r.Index, status.State)
		}
	}
	return ""
}

// CancelRequest withdraws what is left of a request. A run of it that a shard has
// taken up goes on; KillRun ends that. The windows of a cancelled follow-up become open.
func (c *Client) CancelRequest(ctx context.Context, name string, id int64) error {
	return c.withJob(ctx, name, func(ctx context.Context, entry store.Entry) error {
		v, err := c.loadValid(ctx, name, entry)
		if err != nil {
			return err
		}
		if queue, ok := store.DecodeQueue(entry); ok {
			return c.cancelTaskReruns(ctx, v, &queue, id)
		}
		q := v.Requests.Find(id)
		if q == nil || v.request(q).served() {
			return fmt.Errorf("a waiting request %d: %w", id, ErrNotFound)
		}
		if q.Cause == job.FollowUp {
			if err := c.requireMigrated(ctx, "cancelling a follow-up"); err != nil {
				return err
			}
			if err := c.openCancelled(ctx, v, q); err != nil {
				return err
			}
		}
		now, err := c.clock.ForJob(ctx, name, entry)
		if err != nil {
			return err
		}
		layout := cmp.Or(q.Layout, &jobstate.Layout{Shards: v.rules.Spec.Shards})
		note := store.PutNote(name, scheduler.HistoryEntry{
			Attempt: scheduler.Attempt{Outcome: job.Missed, Error: "an operator cancelled what was left of the " + string(q.Cause)},
			Shards:  layout.Shards, Only: q.Only, Generation: q.Generation, Of: layout.Generation,
			Cause: q.Cause, Request: id, Written: now.Time, Seq: int(q.Revision % 1000),
			Since: q.Since, ScheduledAt: q.Fires[len(q.Fires)-1], Fires: len(q.Fires),
		})
		return c.act(ctx, store.CancelRequest(name, entry, q).And(note), "cancel "+string(q.Cause), name, describe(q))
	})
}
