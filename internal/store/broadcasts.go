package store

import (
	"context"
	"hash/crc32"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

// BroadcastStarts reads the runs of a broadcast that were recorded as started and not as ended, by node.
// Their keys have no lease, so one that outlives its node shows a crash.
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
	return s.WriteOnce(ctx, put(jobDir(crashesDir, job)+s.ID(), start))
}

// RemoveBroadcastStart records that the run has ended.
func (s *Session) RemoveBroadcastStart(ctx context.Context, job string) error {
	return s.WriteOnce(ctx, registry.Delete(jobDir(crashesDir, job)+s.ID()))
}

// ClearBroadcastStarts removes the starts that any node has recorded.
func (s *Session) ClearBroadcastStarts(ctx context.Context, job string) error {
	return s.WriteOnce(ctx, registry.DeleteDir(jobDir(crashesDir, job)))
}

// ClearBroadcastStarts forgets the crashes of a broadcast.
func ClearBroadcastStarts(job string) Edit {
	return edit(registry.DeleteDir(jobDir(crashesDir, job)))
}

// MirrorShard stores a copy of this node's record of a broadcast for operators, with entries for
// history. It stores nothing if the job has changed, and calls done either way.
func (r *Records) MirrorShard(job string, parsed *jobstate.Parsed, record scheduler.Record, history []scheduler.HistoryEntry, done func()) {
	id, node := ShardID{Job: job}, r.transport.ID()
	c := registry.Change{If: []registry.Condition{registry.At(JobKey(job), parsed.Revision)}}
	if record.Owner == "" {
		c.Signal = encode(id)
	} else {
		record.Owner = node
	}
	c.Then = append(c.Then, putLeased(generationDir(shardsDir, job, parsed.Generation)+"@"+node, &record))
	// All nodes share the rings, so each starts at a slot of its own.
	for _, entry := range history {
		entry.Seq += int(crc32.ChecksumIEEE([]byte(node)) % RingSize)
		c.Then = append(c.Then, put(historyKey(id, &entry), entry))
	}
	r.transport.Submit(registry.NewWrite(c, func(registry.Result) { done() }))
}
