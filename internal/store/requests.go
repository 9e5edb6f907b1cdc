package store

import (
	"context"
	"strconv"
	"time"

	"github.com/rota/rota/internal/jobstate"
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
// through a Guest, or a late copy could land again once it has been served.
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

// layoutsKept is how many former layouts a job's history holds.
const layoutsKept = 8

// FormerLayout is what a rerun needs of a generation that has ended.
type FormerLayout struct {
	jobstate.Layout
	// Its scheduled fires lie in (Since, Until], and it ended at Noted.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Noted time.Time `json:"noted"`
}

// KeepLayout adds a layout to a job's history.
func KeepLayout(name string, l FormerLayout) Edit {
	key := layoutDir(name) + strconv.FormatInt(l.Generation%layoutsKept, 10)
	return edit(put(key, l))
}

func layoutDir(name string) string { return jobDir(historyDir, name) + "layout/" }

// Layouts reads a job's former layouts, in no order. Corrupt ones are left out.
func (s *Store) Layouts(ctx context.Context, name string) (layouts []FormerLayout, _ error) {
	entries, err := s.list(ctx, layoutDir(name))
	for key, e := range entries {
		if l, err := decode[FormerLayout](key, e); err == nil {
			layouts = append(layouts, l)
		}
	}
	return layouts, err
}
