package store

import (
	"context"
	"fmt"

	"github.com/rota/rota/internal/quota"
	"github.com/rota/rota/registry"
)

// ClientSession is a registry.ClientSession with typed reads and writes. It works in any format that
// this build can migrate. It is not throttled, so its writes ask for room instead.
type ClientSession struct {
	session *registry.ClientSession
	store   *Store
}

// NewClientSession does no I/O.
func (s *Store) NewClientSession() *ClientSession {
	return &ClientSession{s.conn.NewClientSession(s.formatPrecondition(true), &s.meter), s}
}

// Apply is Store.Apply for an edit whose conditions do not keep it from landing twice.
func (c *ClientSession) Apply(ctx context.Context, e Edit) (applied bool, _ error) {
	revisions, err := c.ApplyEach(ctx, []Edit{e})
	return err == nil && revisions[0] != 0, err
}

// ApplyEach makes edits, each by itself, and returns the revision of each, or 0 where it
// was refused.
func (c *ClientSession) ApplyEach(ctx context.Context, edits []Edit) ([]int64, error) {
	return c.applyInParts(ctx, len(edits), func(i int) rewrite { return edits[i].rewrite(c.store) },
		func(i int) registry.Change { return edits[i].change })
}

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
	return rewrite{s.meter.stored(w.ID.Key(), taskBytes(w.Task)), quota.Small}
}

func (e Edit) rewrite(s *Store) rewrite {
	bytes := e.Bytes(s)
	switch {
	case e.keepsTask:
		return rewrite{bytes, quota.Small}
	case bytes >= largeEdit || e.change.ReplacedKey != "" && e.change.Then[0].Kind == registry.OpPut:
		return rewrite{bytes, quota.Removal}
	}
	return rewrite{}
}

// applyInParts waits for room before each part. All the writes together may be more than
// etcd can hold, as the leader compacts between the parts.
func (c *ClientSession) applyInParts(ctx context.Context, n int, needs func(i int) rewrite, build func(i int) registry.Change) ([]int64, error) {
	revisions := make([]int64, 0, n)
	for from := 0; from < n; from = len(revisions) {
		work, to := Work{Level: quota.Removal, Replaces: true}, from
		for most := c.store.admission.lastSpace().Step(); to < n && work.Bytes <= most; to++ {
			if r := needs(to); r.bytes > 0 {
				work.Bytes, work.Largest, work.Level = work.Bytes+r.bytes, max(work.Largest, r.bytes), min(work.Level, r.level)
			}
		}
		part, err := c.applyWithRoom(ctx, work, to-from, func(i int) registry.Change { return build(from + i) })
		if err != nil && from > 0 {
			return nil, fmt.Errorf("only some of the changes were stored: %w", err)
		} else if err != nil {
			return nil, err
		}
		revisions = append(revisions, part...)
	}
	return revisions, nil
}

func (c *ClientSession) applyWithRoom(ctx context.Context, work Work, n int, build func(i int) registry.Change) ([]int64, error) {
	if work.Bytes > 0 {
		landed, err := c.store.Admit(ctx, work)
		if err != nil {
			return nil, err
		}
		defer landed()
	}
	return c.session.ApplyEach(ctx, n, build)
}
