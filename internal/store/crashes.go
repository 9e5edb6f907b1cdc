package store

import (
	"context"

	"github.com/rota/rota/internal/scheduler"
)

// crashesDir holds broadcasts' runs that may kill their process. The keys have no lease, so
// one that outlives its node tells of a crash.
const crashesDir = "crashes/"

// BroadcastStarts reads the runs of a broadcast that were recorded as started and not as ended, by node.
func (s *Store) BroadcastStarts(ctx context.Context, job string) (map[string]scheduler.BroadcastStart, error) {
	starts, dir := map[string]scheduler.BroadcastStart{}, jobDir(crashesDir, job)
	err := s.scan(ctx, dir, func(key string, e Entry) {
		if start, err := decode[scheduler.BroadcastStart](key, e); err == nil {
			starts[key[len(dir):]] = start
		}
	})
	return starts, err
}

// PutBroadcastStart records that this node starts a run. Like the two methods below it
// makes one try, as a broadcast must not wait for etcd.
func (s *Session) PutBroadcastStart(ctx context.Context, job string, start scheduler.BroadcastStart) error {
	return s.tryOnce(ctx, op{put, jobDir(crashesDir, job) + s.id, encode(start)})
}

// RemoveBroadcastStart takes that back.
func (s *Session) RemoveBroadcastStart(ctx context.Context, job string) error {
	return s.tryOnce(ctx, op{kind: remove, key: jobDir(crashesDir, job) + s.id})
}

// ClearBroadcastStarts removes those of all nodes.
func (s *Session) ClearBroadcastStarts(ctx context.Context, job string) error {
	return s.tryOnce(ctx, ClearBroadcastStarts(job).ops[0])
}

// ClearBroadcastStarts forgets the crashes of a broadcast.
func ClearBroadcastStarts(job string) Edit {
	return Edit{change{ops: []op{{kind: removeDir, key: jobDir(crashesDir, job)}}}}
}
