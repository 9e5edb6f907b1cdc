package store

import (
	"bytes"
	"context"
	"iter"
	"sync"
	"time"

	"github.com/rota/rota/internal/task"
	"github.com/rota/rota/registry"
)

// Hint says when to read a task. It leaves the payload in etcd.
type Hint struct {
	ID string
	// Due is in Unix milliseconds, rounded up. It is Never if the task is gone or has failed.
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
	conn, dir := s.store.conn, partitionDir(queue, partition)
	// load reads one page, after which it resets the sink if asked to.
	load := func(ctx context.Context, from string, limit int, reset bool) (*registry.Page, error) {
		page, err := conn.Page(ctx, registry.Range{From: from, To: registry.Dir(dir).To}, 0, limit)
		if err != nil {
			return nil, err
		}
		hints := make([]Hint, 0, page.Len())
		for id, e := range page.All(dir) {
			hints = append(hints, Hint{id, DueOf(e.Value)})
		}
		if reset {
			sink.Reset()
		}
		sink.Loaded(hints)
		return page, nil
	}

	var loading sync.WaitGroup
	stopLoading := func() {}
	defer loading.Wait()
	claimedHere := []byte(`{"state":"running","owner":"` + s.ID() + `"`)
	conn.Follow(ctx, dir, func() (int64, error) {
		stopLoading()
		loading.Wait()
		first, err := load(ctx, dir, firstPage, true)
		if err != nil {
			return 0, err
		}
		var loadCtx context.Context
		loadCtx, stopLoading = context.WithCancel(ctx)
		loading.Go(func() {
			for page := first; page != nil && page.More; {
				page, _ = load(loadCtx, page.After(page.Len()), nextPageLimit(page), false)
			}
		})
		return first.Revision, nil
	}, func(changes iter.Seq2[[]byte, Entry]) {
		var hints []Hint
		for id, e := range changes {
			if !bytes.HasPrefix(e.Value, claimedHere) {
				hints = append(hints, Hint{string(id), DueOf(e.Value)})
			}
		}
		sink.Changed(hints)
	})
}

// DueOf returns a stored task's Hint.Due. It reads only the start of the value, as a new owner
// may load hundreds of thousands. A task that is running, or is not as Rota writes it, is due at once.
func DueOf(value []byte) int64 {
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
