package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// ErrCorrupt means that a stored value cannot be read.
var ErrCorrupt = errors.New("corrupt record")

// decode reads the value stored under key.
func decode[T any](key string, e Entry) (v T, err error) {
	if err = json.Unmarshal(e.Value, &v); err != nil {
		err = fmt.Errorf("%w: %s: %w", ErrCorrupt, key, err)
	}
	return v, err
}

// StoredShard is a shard's record as read.
type StoredShard struct {
	scheduler.Record
	// Index is the shard's number; for a node's record of a broadcast, 0.
	Index int
	// Revision is 0 if there is no record.
	Revision int64
	// Err wraps ErrCorrupt if the record cannot be read.
	Err error
}

func storedShard(key string, e Entry) StoredShard {
	if !e.Exists() {
		return StoredShard{}
	}
	record, err := decode[scheduler.Record](key, e)
	if err == nil && record.Since.IsZero() && record.After.IsZero() {
		err = fmt.Errorf("%w: %s: it does not say where the shard stands", ErrCorrupt, key)
	}
	index, _ := strconv.Atoi(key[strings.LastIndexByte(key, '/')+1:])
	return StoredShard{record, index, e.Revision, err}
}

// Shards reads a job's records at one revision, in no order. Only one generation has any.
func (s *Store) Shards(ctx context.Context, job string) ([]StoredShard, error) {
	entries, err := s.listDir(ctx, jobDir(shardsDir, job))
	var sheets overlay
	maps.DeleteFunc(entries, sheets.sheet)
	shards := make([]StoredShard, 0, len(entries))
	for key, e := range entries {
		shards = append(shards, sheets.record(key, e))
	}
	return shards, err
}

// Shard reads one record.
func (s *Store) Shard(ctx context.Context, id ShardID, generation int64) (StoredShard, error) {
	key := shardKey(id, generation)
	own, err := s.get(ctx, key)
	if err != nil {
		return StoredShard{}, err
	}
	var sheets overlay
	sheet := sheetKey(id, generation, storedShard(key, own[0]).Owner)
	both, err := s.get(ctx, sheet, key)
	sheets.sheet(sheet, both[0])
	return sheets.record(key, both[1]), err
}

// ByIndex returns one record for each of so many shards; an absent one has no Revision.
func ByIndex(stored []StoredShard, shards int) []StoredShard {
	all := make([]StoredShard, min(max(shards, 0), job.MaxShards))
	for i := range all {
		all[i].Index = i
	}
	for _, shard := range stored {
		if shard.Index >= 0 && shard.Index < len(all) {
			all[shard.Index] = shard
		}
	}
	return all
}
