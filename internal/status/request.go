package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// Request is a stored trigger, rerun, backfill or follow-up.
type Request struct {
	Job   string    `json:"job"`
	ID    int64     `json:"id,string"`
	Cause job.Cause `json:"cause"`
	// First and Last are the earliest and the latest ScheduledAt.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Shards is empty for all of them.
	Shards []int `json:"shards,omitempty"`
	// Runs is how many runs it asks for, and Made how many have finished.
	Runs int `json:"runs"`
	Made int `json:"made"`
	// LeftOut counts the open windows that did not fit into a new rerun, which holds about
	// 40,000 separate ranges of them. Make the same call again to rerun those.
	LeftOut int `json:"leftOut,omitempty"`
}

// Request describes one of the job's requests.
func (j *Job) Request(q *scheduler.Request) Request {
	request := Request{Job: j.Name, ID: q.ID, Cause: q.Cause, Shards: q.Only}
	if len(q.Fires) == 0 {
		return request
	}
	request.First, request.Last = q.Fires[0], q.Fires[len(q.Fires)-1]
	for i := range j.Shards {
		made, all := q.Progress(j.Shards[i].Index, j.Parsed.Spec.Shards, j.Shards[i].Served)
		if q.Generation != j.Parsed.Generation {
			made = all
		}
		request.Made += made
		request.Runs += all
	}
	return request
}

func (j *Job) unfinishedRequests() (requests []Request) {
	for _, q := range j.Requests {
		if request := j.Request(q); request.Made != request.Runs {
			requests = append(requests, request)
		}
	}
	return requests
}

// Serves reports whether the shard has taken up a run of this request.
func (r *Record) Serves(request int64) bool {
	return r.Requested != nil && r.Requested.Cursor.ID == request
}

// Obstacle says what keeps some shard from making a request's runs, or returns "".
func (j *Job) Obstacle(q *scheduler.Request) string {
	isFollowUp := func(q *scheduler.Request) bool { return q.Cause == job.FollowUp }
	for i := range j.Shards {
		r := &j.Shards[i]
		if made, all := q.Progress(r.Index, j.Parsed.Spec.Shards, r.Served); made == all {
			continue
		}
		switch state := j.ShardStatus(r).State; {
		case state == StateNoNode:
			return fmt.Sprintf("shard %d has no node", r.Index)
		case state == StateRunning && !r.Serves(q.ID):
			return fmt.Sprintf("shard %d is busy with another run", r.Index)
		case state == StateRunning, state == StateIdle:
		// A pause stops a request only if the request waits behind a run that the pause stops.
		case state != StatePaused, r.Pinned(), slices.ContainsFunc(j.Requests, isFollowUp):
			return fmt.Sprintf("shard %d is %s", r.Index, state)
		}
	}
	return ""
}
