package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/rota/rota/failover"
)

// ErrCorrupt means that a stored value cannot be read.
var ErrCorrupt = errors.New("corrupt record")

// NotesKept is how many failures a shard's history holds, and how many skips.
const NotesKept = 20

// decode reads the value stored under key.
func decode[T any](key string, e Entry) (v T, err error) {
	if err = json.Unmarshal(e.Value, &v); err != nil {
		err = fmt.Errorf("%w: %s: %w", ErrCorrupt, key, err)
	}
	return v, err
}

// StoredShard is a shard's record as read.
type StoredShard struct {
	failover.Record
	// Revision is 0 if there is no record.
	Revision int64
	// Err wraps ErrCorrupt if the record cannot be read.
	Err error
}

func storedShard(key string, e Entry) StoredShard {
	if !e.Exists() {
		return StoredShard{}
	}
	record, err := decode[failover.Record](key, e)
	if err == nil && record.Since.IsZero() && record.After.IsZero() {
		err = fmt.Errorf("%w: %s: it does not say where the shard stands", ErrCorrupt, key)
	}
	if record.Token == 0 {
		record.Token = e.Revision
	}
	return StoredShard{record, e.Revision, err}
}

// LoadShard reads a shard's record.
func (s *Session) LoadShard(id ShardID, generation int64, done func(StoredShard)) {
	key := shardKey(id, generation)
	s.reads.push(0, pendingRead{key, func(e Entry) { done(storedShard(key, e)) }})
}

// StoreShard applies w. done gets the revision at which it landed, or 0 and the
// reason why it never will.
func (s *Session) StoreShard(id ShardID, generation int64, w *failover.Write, done func(revision int64, why failover.Refusal)) {
	s.writes.push(0, &write{
		build: func(int) change { return shardChange(id, generation, w) },
		done: func(_ int, revision int64, broken int) {
			// The guards are in the order of the refusals, without the unused ones.
			if broken > 0 && w.IfOrder == 0 {
				broken++
			}
			done(revision, failover.Refusal(broken))
		},
	})
}

func shardChange(id ShardID, generation int64, w *failover.Write) change {
	key := shardKey(id, generation)
	c := change{
		guards: []guard{{jobKey(id.Job), w.IfJob}},
		ops:    []op{{put, key, encode(&w.Record)}},
	}
	if w.IfOrder != 0 {
		c.guards = append(c.guards, guard{orderKey(id), w.IfOrder})
		c.ops = append(c.ops, op{kind: remove, key: orderKey(id)})
	}
	if w.Acquire {
		c.guards = append(c.guards, guard{key, w.IfRevision})
		if w.IfGone != "" {
			c.guards = append(c.guards, guard{key: nodesDir + w.IfGone})
		}
	}
	for _, note := range w.Notes {
		c.ops = append(c.ops, op{put, noteKey(id, note), encode(note)})
	}
	if w.Record.Owner == "" {
		c.released = &id
	}
	return c
}

// noteKey is a slot in one of the shard's two rings, so history needs no sweeper
// and a stream of skips cannot push a failure out.
func noteKey(id ShardID, note failover.Note) string {
	ring := "/failed-"
	if note.Outcome == failover.Skipped {
		ring = "/skipped-"
	}
	return jobDir(historyDir, id.Job) + strconv.Itoa(id.Index) + ring + strconv.Itoa(note.Seq%NotesKept)
}

// Shard reads one record.
func (s *Store) Shard(ctx context.Context, id ShardID, generation int64) (StoredShard, error) {
	key := shardKey(id, generation)
	entries, err := s.get(ctx, key)
	return storedShard(key, entries[0]), err
}

// Shards reads the records of one generation of a job, by shard.
func (s *Store) Shards(ctx context.Context, job string, generation int64) (map[int]StoredShard, error) {
	dir := generationDir(job, generation)
	entries, err := s.listDir(ctx, dir)
	shards := make(map[int]StoredShard, len(entries))
	for key, e := range entries {
		if index, err := strconv.Atoi(key[len(dir):]); err == nil {
			shards[index] = storedShard(key, e)
		}
	}
	return shards, err
}

// AllShards reads a job's records of every generation, in no order.
func (s *Store) AllShards(ctx context.Context, job string) ([]StoredShard, error) {
	entries, err := s.listDir(ctx, jobDir(shardsDir, job))
	shards := make([]StoredShard, 0, len(entries))
	for key, e := range entries {
		shards = append(shards, storedShard(key, e))
	}
	return shards, err
}

// History reads the notes of all shards of a job, in no order.
func (s *Store) History(ctx context.Context, job string) ([]failover.Note, error) {
	entries, err := s.listDir(ctx, jobDir(historyDir, job))
	notes := make([]failover.Note, 0, len(entries))
	for key, e := range entries {
		note, decodeErr := decode[failover.Note](key, e)
		if err = errors.Join(err, decodeErr); decodeErr == nil {
			notes = append(notes, note)
		}
	}
	return notes, err
}
