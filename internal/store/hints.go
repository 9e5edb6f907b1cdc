package store

import (
	"bytes"
	"context"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/task"
)

// Hint says when to look at a task, and leaves its payload in etcd.
type Hint struct {
	ID string
	// Due is in Unix milliseconds, rounded up. Never means that there is no need.
	Due int64
}

// Never is the Due of a task that is gone or has failed.
const Never = -1

// HintSink takes a partition's hints. Those that are loaded race with those that
// are watched, so a loaded one may only bring a hint forward. The sink may then
// hold a hint too many or too early, but never lacks one.
type HintSink interface {
	Reset()
	Loaded([]Hint)
	Changed([]Hint)
}

// FollowTasks feeds sink until ctx ends. The watch starts after the first page, so
// that a long load neither delays new tasks nor falls behind a compaction.
func (s *Session) FollowTasks(ctx context.Context, queue string, partition int, sink HintSink) {
	from := partitionDir(queue, partition)
	to := clientv3.GetPrefixRangeEnd(from)
	f := follower{store: s.store, sink: sink, dir: s.store.prefix + from, end: s.store.prefix + to}
	mine := []byte(`{"state":"running","owner":"` + s.id + `"`)

	var loading sync.WaitGroup
	stopLoading := func() {}
	defer loading.Wait()
	s.store.follow(ctx, from, to, func() (int64, error) {
		stopLoading()
		loading.Wait()
		next, limit, revision, err := f.page(ctx, f.dir, firstPage, sink.Reset)
		var loadCtx context.Context
		loadCtx, stopLoading = context.WithCancel(ctx)
		loading.Go(func() {
			for next != "" {
				next, limit, _, _ = f.page(loadCtx, next, limit, func() {})
			}
		})
		return revision, err
	}, func(events []*clientv3.Event) {
		hints := make([]Hint, 0, len(events))
		for _, event := range events {
			if !bytes.HasPrefix(event.Kv.Value, mine) {
				hints = append(hints, f.hint(event.Kv))
			}
		}
		sink.Changed(hints)
	})
}

type follower struct {
	store    *Store
	sink     HintSink
	dir, end string
}

// A page aims at pageBytes, going by the one before it.
const (
	firstPage = 128
	maxPage   = 8192
	pageBytes = 2 << 20
)

// page loads one page, and returns where the next begins, or "" after the last or an error.
func (f follower) page(ctx context.Context, from string, limit int, before func()) (next string, nextLimit int, revision int64, err error) {
	resp, err := f.store.page(ctx, from, f.end, 0, limit)
	if err != nil {
		return "", 0, 0, err
	}
	hints, size := make([]Hint, len(resp.Kvs)), 1
	for i, kv := range resp.Kvs {
		hints[i], size = f.hint(kv), size+len(kv.Key)+len(kv.Value)
	}
	before()
	f.sink.Loaded(hints)
	if resp.More {
		next = after(resp)
	}
	return next, min(max(len(hints)*pageBytes/size, 1), maxPage), resp.Header.Revision, nil
}

func (f follower) hint(kv *mvccpb.KeyValue) Hint {
	return Hint{string(kv.Key[len(f.dir):]), dueOf(kv.Value)}
}

// dueOf reads only the front of a task: a new owner has hundreds of thousands to
// get through. A task that is running, or is not as Rota writes it, is due for a
// full read at once.
func dueOf(value []byte) int64 {
	if len(value) == 0 || bytes.HasPrefix(value, []byte(`{"state":"`+task.Failed+`"`)) {
		return Never
	}
	rest, ok := bytes.CutPrefix(value, []byte(`{"state":"pending","at":"`))
	if !ok {
		rest, ok = bytes.CutPrefix(value, []byte(`{"state":"pending","notBefore":"`))
	}
	var due time.Time
	if text, _, _ := bytes.Cut(rest, []byte(`"`)); !ok || due.UnmarshalText(text) != nil {
		return 0
	}
	return DueMillis(due)
}

// DueMillis returns t as a Hint's Due.
func DueMillis(t time.Time) int64 { return max(0, t.Add(time.Millisecond-1).UnixMilli()) }
