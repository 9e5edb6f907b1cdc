package store

import (
	"context"
	"strconv"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

// RequestID names a request.
type RequestID struct {
	Job string
	ID  int64
}

func (id RequestID) key() string { return jobDir(requestsDir, id.Job) + strconv.FormatInt(id.ID, 10) }

// PutRequest stores a request, if the job is as it was read. An operator's must go
// through a client session, or a late copy could land again once it has been served.
func PutRequest(name string, of Entry, q *scheduler.Request) Edit {
	key := RequestID{name, q.ID}.key()
	return edit(put(key, q)).ifAt(JobKey(name), of.Revision).ifAt(key, 0)
}

// RemoveRequest removes a request that every shard has served.
func RemoveRequest(name string, q *scheduler.Request) Edit {
	key := RequestID{name, q.ID}.key()
	return edit(registry.Delete(key)).ifAt(key, q.Revision)
}

// ReplaceRequest stores a changed copy of a request that no shard has begun, and so puts it last in line.
func ReplaceRequest(name string, q *scheduler.Request) Edit {
	key := RequestID{name, q.ID}.key()
	return edit(put(key, q)).ifAt(key, q.Revision)
}

// CancelRequest removes any request. It stores the job again, so that an owner
// with a stale watch cannot go on serving it.
func CancelRequest(name string, of Entry, q *scheduler.Request) Edit {
	return RemoveRequest(name, q).And(TouchJob(name, of))
}

// DecodeRequest reads a request, and returns nil for an absent key. A corrupt one
// asks for nothing, and is removed like any other.
func DecodeRequest(id int64, e Entry) *scheduler.Request {
	if !e.Exists() {
		return nil
	}
	q, err := decode[scheduler.Request]("", e)
	if err != nil || len(q.Fires) == 0 || q.Layout != nil && !validShard(q.Layout.Shards-1) || q.Plan != nil && !q.Plan.Index() {
		q = scheduler.Request{}
	}
	q.ID, q.Revision = id, e.Revision
	return &q
}

// Requests reads a job's requests.
func (s *Store) Requests(ctx context.Context, name string) (scheduler.Requests, error) {
	entries, err := s.list(ctx, jobDir(requestsDir, name))
	return requestsIn(entries)[name], err
}

func requestsIn(entries map[string]Entry) map[string]scheduler.Requests {
	all := map[string]scheduler.Requests{}
	for key, e := range entries {
		if job, id, ok := splitNumber[int64](key[len(requestsDir):]); ok {
			all[job] = all[job].With(id, DecodeRequest(id, e))
		}
	}
	return all
}

// CountRequests returns how many requests a job has.
func (s *Store) CountRequests(ctx context.Context, name string) (int, error) {
	return s.conn.Count(ctx, jobDir(requestsDir, name))
}
