package store

import (
	"context"
	"fmt"

	"github.com/rota/rota/internal/quota"
)

// largeEdit is the size from which an operator's edit asks for room. A smaller one,
// such as the pause of an ordinary job, is made however full etcd is.
const largeEdit = 16 << 10

// rewrite is the room that a client's write needs although it adds no work: the value
// that it replaces stays in etcd until a compaction. The zero value needs none.
type rewrite struct {
	bytes int64
	level quota.Level
}

// rewrite leaves out new tasks, which have been admitted, and removals, which their reserve covers.
func (w *TaskWrite) rewrite(s *Store) rewrite {
	if w.Task == nil || w.Was.Task == nil {
		return rewrite{}
	}
	return rewrite{s.Stored(w.ID.key(), taskBytes(w.Task)), quota.Small}
}

func (e Edit) rewrite(s *Store) rewrite {
	bytes := e.Bytes(s)
	switch {
	case e.renews:
		return rewrite{bytes, quota.Small}
	case bytes >= largeEdit || e.former.key != "" && e.ops[0].kind == put:
		return rewrite{bytes, quota.Removal}
	}
	return rewrite{}
}

// applyRewrites is apply in parts, each of which waits for room. All the writes together
// may be more than etcd can hold, as the leader compacts between the parts.
func (g *Guest) applyRewrites(ctx context.Context, n int, weigh func(i int) rewrite, build func(i int) change) ([]int64, error) {
	revisions := make([]int64, 0, n)
	for from := 0; from < n; from = len(revisions) {
		work, to := Work{Level: quota.Removal, Replaces: true}, from
		for most := g.rewrites.lastSpace().Step(); to < n && work.Bytes <= most; to++ {
			if r := weigh(to); r.bytes > 0 {
				work.Bytes, work.Largest, work.Level = work.Bytes+r.bytes, max(work.Largest, r.bytes), min(work.Level, r.level)
			}
		}
		part, err := g.applyWithRoom(ctx, work, to-from, func(i int) change { return build(from + i) })
		if err != nil && from > 0 {
			return nil, fmt.Errorf("only some of the changes were stored: %w", err)
		} else if err != nil {
			return nil, err
		}
		revisions = append(revisions, part...)
	}
	return revisions, nil
}

func (g *Guest) applyWithRoom(ctx context.Context, work Work, n int, build func(i int) change) ([]int64, error) {
	if work.Bytes > 0 {
		landed, err := g.rewrites.Admit(ctx, g.store, work)
		if err != nil {
			return nil, err
		}
		defer landed()
	}
	return g.apply(ctx, n, build)
}
