package simulation

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// ask stores some requests in one revision, and may cancel one later.
func (w *world) ask() {
	e := &w.etcd
	if e.job == nil || e.job.ResizeUnderWay(e.job.parsed.Spec.Shards) || e.job.Deleting {
		return
	}
	e.revision++
	for i := range int64(pick(w, 1, 1, 3)) {
		q := w.anyRequest(w.requestCount)
		w.requestCount++
		q.Generation = e.job.Generation
		// IDs fall as revisions rise, as those of follow-ups may.
		e.setRequest(1e9-10*e.revision+i, q)
		w.logf("request %d is %s", q.ID, mustJSON(q))
		w.checker.asked(q, &e.job.parsed.Spec)
		if w.oneIn(4) {
			w.after(w.upTo(pick(w, 100*time.Millisecond, 5*time.Second)), nil, func() { w.cancel(q.ID) })
		}
	}
	if w.oneIn(4) {
		w.after(w.upTo(time.Second), nil, w.resize)
	}
}

// anyRequest takes a number that no other request has.
func (w *world) anyRequest(number int64) *scheduler.Request {
	q := &scheduler.Request{Cause: pick(w, job.Triggered, job.Rerun, job.Backfill, job.FollowUp)}
	present := w.etcd.job.parsed.Spec.Shards
	shards, past := present, origin.AddDate(-1, 0, 0).Add(time.Duration(number)*time.Minute)
	q.Since, q.Fires = past, []time.Time{past.Add(time.Second)}
	switch seen := w.checker.times; {
	case q.Cause == job.FollowUp:
		return q
	case q.Cause == job.Triggered:
		// The operator's clock may be ahead of the node's.
		q.Since = w.time().Add(w.upTo(2*w.skew) - w.skew + time.Duration(1+number%999)*time.Microsecond)
		q.Fires[0] = q.Since
	case q.Cause == job.Rerun && len(seen) > 0:
		q.Fires[0] = pick(w, seen...)
		shards, q.Windows = w.checker.layouts[q.Fires[0].UnixMicro()], map[int]time.Time{w.rand.IntN(4): past.Add(-time.Hour)}
	default:
		for i := range w.rand.IntN(3) {
			q.Fires = append(q.Fires, q.Fires[i].Add(time.Second))
		}
		shards = pick(w, present, 1+w.rand.IntN(6))
	}
	if shards != present {
		q.Layout = &jobstate.Layout{Shards: shards, ShardParams: strings.Split("abcdefghijklmnopqrstuvwxyz", "")[:shards]}
	}
	for shard := range pick(w, 0, shards) {
		if w.oneIn(2) {
			q.Only = append(q.Only, shard)
		}
	}
	if w.oneIn(2) {
		q.Param = new(strconv.FormatInt(number, 10))
	}
	return q
}

// cancel stores the job again, in the same revision.
func (w *world) cancel(id int64) {
	e := &w.etcd
	if e.requests.Find(id) == nil {
		return
	}
	w.logf("request %d is cancelled", id)
	w.totals.Cancels++
	e.putJob(e.job.Record)
	e.setRequest(id, nil)
	for i, requested := range w.checker.requested {
		// Only a run that the stored record names may go on.
		begun := e.records[i].Requested != nil
		w.checker.requested[i] = slices.DeleteFunc(slices.Clone(requested), func(run *requestedRun) bool {
			return run.request == id && (!begun || run != requested[0])
		})
	}
}

// requestedRun is one run that a request asks for.
type requestedRun struct {
	account
	request int64
	want    asked
	partial bool
}

// asked is the part of a run that its request decides.
type asked struct {
	cause             job.Cause
	since, at         time.Time
	shard, shards     int
	shardParam, param string
}

func (c *checker) asked(q *scheduler.Request, spec *job.Spec) {
	c.totals.Requests++
	for i, at := range q.Fires {
		want := asked{cause: q.Cause, at: at, shards: spec.Shards}
		if q.Layout != nil {
			want.shards = q.Layout.Shards
		}
		if q.Param != nil {
			want.param = *q.Param
		}
		for want.shard = 0; want.shard < want.shards; want.shard++ {
			if want.since = q.Since; i > 0 {
				want.since = q.Fires[i-1]
			} else if own, ok := q.Windows[want.shard]; ok {
				want.since = own
			}
			if q.Layout != nil {
				want.shardParam = q.Layout.ShardParams[want.shard]
			}
			if requested := &c.requested[want.shard%spec.Shards]; len(q.Only) == 0 || slices.Contains(q.Only, want.shard) {
				*requested = append(*requested, &requestedRun{request: q.ID, want: want, partial: q.Cause == job.Triggered && len(q.Only) > 0})
			}
		}
	}
}

// accountOf returns the account of an attempt. A requested one must be the first that is requested.
func (c *checker) accountOf(a *attempt) *account {
	requested, cause := c.requested[a.index], a.Cause
	got := asked{cause, a.Since, a.ScheduledAt, a.Shard, a.Shards, a.ShardParam, a.Param}
	switch {
	case cause == job.Scheduled && len(requested) > 0 && requested[0].last != nil:
		c.failf("%s starts before the requested %s has closed", a.ID, requested[0].last.ID)
	case cause == job.Scheduled:
	case len(requested) == 0 || requested[0].want != got:
		c.failf("shard %d starts the %s %+v, which is not the next that it owes", a.index, cause, got)
	case (cause == job.Rerun || cause == job.Backfill) && !a.Recovered:
		c.failf("the %s %s is not Recovered", cause, a.ID)
	default:
		c.totals.RequestedRuns++
		return &requested[0].account
	}
	return &c.shards[a.index]
}
