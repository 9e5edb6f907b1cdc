package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/scheduler"
)

// StoredShard is a shard's record as read. Its Err wraps ErrCorrupt.
type StoredShard = scheduler.StoredShard

func storedShard(key string, e Entry) StoredShard {
	if !e.Exists() {
		return StoredShard{}
	}
	record, err := decode[scheduler.Record](key, e)
	if err == nil && record.Since.IsZero() && record.After.IsZero() {
		err = fmt.Errorf("%w: %s: it does not say how far the shard has run", ErrCorrupt, key)
	}
	index, _ := strconv.Atoi(key[strings.LastIndexByte(key, '/')+1:])
	return StoredShard{Record: record, Index: index, Revision: e.Revision, Err: err}
}

// DecodeShards returns the records in the entries of a job's ShardsDir, in no order.
func DecodeShards(entries map[string]Entry) []StoredShard {
	var packs unpacker
	own := make([]string, 0, len(entries))
	for key, e := range entries {
		if !packs.addPack(key, e) {
			own = append(own, key)
		}
	}
	shards := make([]StoredShard, len(own))
	for i, key := range own {
		shards[i] = packs.record(key, entries[key])
	}
	return shards
}

// Shards reads a job's records at one revision, in no order. Only one generation has any.
func (s *Store) Shards(ctx context.Context, job string) ([]StoredShard, error) {
	entries, err := s.list(ctx, ShardsDir(job))
	return DecodeShards(entries), err
}

// Shard reads one record.
func (s *Store) Shard(ctx context.Context, id ShardID, generation int64) (StoredShard, error) {
	key := shardKey(id, generation)
	own, err := s.conn.Get(ctx, key)
	if err != nil {
		return StoredShard{}, err
	}
	var packs unpacker
	pack := packKey(id, generation, storedShard(key, own).Owner)
	both, err := s.conn.GetAll(ctx, pack, key)
	packs.addPack(pack, both[0])
	return packs.record(key, both[1]), err
}

// ReplaceShard overwrites a corrupt record, which nobody can acquire.
func ReplaceShard(id ShardID, generation, revision int64, record scheduler.Record) Edit {
	key := shardKey(id, generation)
	e := edit(put(key, record)).ifAt(key, revision)
	e.change.Signal = encode(id)
	return e
}

// PutCommand stores an operator command for a shard's owner, in place of any earlier one.
// Its condition still holds once it has landed, so it must go through a client session.
func PutCommand(id ShardID, of Entry, command scheduler.Command) Edit {
	return edit(put(CommandKey(id), command)).ifAt(JobKey(id.Job), of.Revision)
}

// DecodeCommand reads an operator command. A corrupt one asks for nothing, and is removed like any other.
func DecodeCommand(e Entry) scheduler.Command {
	command, _ := decode[scheduler.Command]("", e)
	command.Revision = e.Revision
	return command
}
