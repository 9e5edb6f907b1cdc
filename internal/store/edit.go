package store

import (
	"context"
	"slices"

	"github.com/rota/rota/registry"
)

// Edit is an atomic change that the leader or an operator makes.
type Edit struct {
	change registry.Change
	// keepsTask means that it rewrites a task, and task.KeepsWork holds.
	keepsTask bool
}

func edit(ops ...registry.Op) Edit { return Edit{change: registry.Change{Then: ops}} }

// ifAt adds the condition that a key is at a revision, or absent if that is 0.
func (e Edit) ifAt(key string, revision int64) Edit {
	e.change.If = append(slices.Clip(e.change.If), registry.At(key, revision))
	return e
}

// And returns an edit that makes both at once.
func (e Edit) And(other Edit) Edit {
	e.change.If, e.change.Then = slices.Concat(e.change.If, other.change.If), slices.Concat(e.change.Then, other.change.Then)
	return e
}

// Change returns the edit as keys and bytes.
func (e Edit) Change() registry.Change { return e.change }

func put[T any](key string, v T) registry.Op       { return registry.Put(key, encode(v)) }
func putLeased[T any](key string, v T) registry.Op { return registry.PutLeased(key, encode(v)) }

// putOrDelete stores a value if keep is set, and otherwise deletes the key.
func putOrDelete[T any](key string, v T, keep bool) registry.Op {
	if keep {
		return put(key, v)
	}
	return registry.Delete(key)
}

// removal deletes a key if it is still as it was read.
func removal(key string, e Entry) Edit { return edit(registry.Delete(key)).ifAt(key, e.Revision) }

// IfJob is a condition that a job is still as it was read.
func IfJob(name string, of Entry) Edit { return edit().ifAt(JobKey(name), of.Revision) }

// IfShard is a condition that a shard's own key is still as it was read.
func IfShard(job string, generation int64, shard *StoredShard) Edit {
	return edit().ifAt(shardKey(ShardID{job, shard.Index}, generation), shard.Revision)
}

// Apply makes an operator's edit, and reports false if its conditions did not hold.
// That can be because an unanswered try has landed, so the caller reads again.
func (s *Store) Apply(ctx context.Context, e Edit) (applied bool, _ error) {
	revision, err := s.conn.Apply(ctx, e.change)
	s.meter.Finished(0, e.Bytes(s), revision)
	return revision != 0, err
}
