package scheduler_test

import (
	"slices"
	"strconv"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// ask stores some requests in one revision, and may cancel one later.
func (w *world) ask() {
	e := &w.etcd
	if e.job == nil || e.job.ResizeUnderWay(e.job.rules.Spec.Shards) || e.job.Deleting {
		return
	}
	revision, n := e.bump(), pick(w, 1, 1, 3)
	for i := range n {
		q := w.anyRequest(10*revision + int64(i))
		// IDs fall as revisions rise, as those of follow-ups may.
		q.Generation, q.Revision, q.ID = e.job.Generation, revision, 1e9-10*revision+int64(i)
		w.logf("request %d is %s", q.ID, mustJSON(q))
		e.requests = e.requests.With(q.ID, q)
		w.ledger.asked(q, &e.job.rules.Spec)
		if w.oneIn(4) {
			w.after(w.upTo(pick(w, 100*time.Millisecond, 5*time.Second)), nil, func() { w.cancel(q.ID) })
		}
	}
	if w.oneIn(4) {
		w.after(w.upTo(time.Second), nil, w.resize)
	}
	e.publish()
}

// anyRequest takes a number that no other request has.
func (w *world) anyRequest(number int64) *scheduler.Request {
	q := &scheduler.Request{Cause: pick(w, job.Triggered, job.Rerun, job.Backfill, job.FollowUp)}
	present := w.etcd.job.rules.Spec.Shards
	shards, past := present, origin.AddDate(-1, 0, 0).Add(time.Duration(number)*time.Minute)
	q.Since, q.Fires = past, []time.Time{past.Add(time.Second)}
	switch seen := w.ledger.fires; {
	case q.Cause == job.FollowUp:
		return q
	case q.Cause == job.Triggered:
		// The operator's clock may be ahead of the node's.
		q.Since = w.time().Add(w.upTo(2*w.skew) - w.skew + time.Duration(1+number%999)*time.Microsecond)
		q.Fires[0] = q.Since
	case q.Cause == job.Rerun && len(seen) > 0:
		q.Fires[0] = pick(w, seen...)
		shards, q.Windows = w.ledger.layouts[q.Fires[0].UnixMicro()], map[int]time.Time{w.rand.IntN(mostShards): past.Add(-time.Hour)}
	default:
		for i := range w.rand.IntN(3) {
			q.Fires = append(q.Fires, q.Fires[i].Add(time.Second))
		}
		shards = pick(w, present, 1+w.rand.IntN(mostShards+2))
	}
	if shards != present {
		q.Layout = &jobstate.Layout{Shards: shards, ShardParams: []string{"a", "b", "c", "d", "e", "f"}[:shards]}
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
	e.requests = e.requests.With(id, nil)
	e.putJob(e.job.Record)
	for i, owed := range w.ledger.owed {
		// Only a run that the stored record names may go on.
		inHand := e.records[i].Requested != nil
		w.ledger.owed[i] = slices.DeleteFunc(slices.Clone(owed), func(run *errand) bool {
			return run.request == id && (!inHand || run != owed[0])
		})
	}
}

// clearRequests removes those that the leader knows of and finds served.
func (n *node) clearRequests() {
	e, requests := &n.world.etcd, n.view.requests
	if len(requests) == 0 {
		return
	}
	var j *storedJob
	var records [mostShards]storedRecord
	n.call(0, func() { j, records = e.job, e.records }, func() {
		for _, q := range requests {
			served := true
			for i := 0; j != nil && j.Generation == q.Generation && i < j.rules.Spec.Shards; i++ {
				made, all := q.Progress(i, j.rules.Spec.Shards, records[i].Served)
				served = served && made == all
			}
			if served {
				n.call(0, func() { e.removeRequest(q.ID) }, func() {})
			}
		}
	})
}

func (e *etcd) removeRequest(id int64) {
	if e.requests.Find(id) != nil {
		e.world.logf("request %d is cleared", id)
		e.world.totals.Cleared++
		e.bump()
		e.requests = e.requests.With(id, nil)
		e.publish()
	}
}

// errand is one run that a request asks for.
type errand struct {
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

func (l *ledger) asked(q *scheduler.Request, spec *job.Spec) {
	l.totals.Requests++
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
			if owed := &l.owed[want.shard%spec.Shards]; len(q.Only) == 0 || slices.Contains(q.Only, want.shard) {
				*owed = append(*owed, &errand{request: q.ID, want: want, partial: q.Cause == job.Triggered && len(q.Only) > 0})
			}
		}
	}
}

// accountOf returns the account of an attempt. A requested one must be the first that is owed.
func (l *ledger) accountOf(a *attempt) *account {
	owed, cause := l.owed[a.index], a.Run.Cause
	got := asked{cause, a.Since, a.ScheduledAt, a.Shard, a.Shards, a.ShardParam, a.Param}
	switch {
	case cause == job.Scheduled && len(owed) > 0 && owed[0].last != nil:
		l.failf("%s starts before the requested %s has closed", a.ID, owed[0].last.ID)
	case cause == job.Scheduled:
	case len(owed) == 0 || owed[0].want != got:
		l.failf("shard %d starts the %s %+v, which is not the next that it owes", a.index, cause, got)
	case (cause == job.Rerun || cause == job.Backfill) && !a.Recovered:
		l.failf("the %s %s is not Recovered", cause, a.ID)
	default:
		l.totals.Errands++
		return &owed[0].account
	}
	return &l.shards[a.index]
}
