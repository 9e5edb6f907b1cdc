package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/registry"
)

// DecodeJob reads a job's record in order to change it.
func DecodeJob(name string, e Entry) (jobstate.Record, error) {
	j, err := jobstate.DecodeRecord(e.Value)
	if err == nil && (j.Generation < 1 || j.Spec == nil && !j.Deleting) {
		err = errors.New("a job's record needs both a spec and a generation of at least 1")
	}
	if err != nil {
		return j, fmt.Errorf("%w: %s: %w", ErrCorrupt, JobKey(name), err)
	}
	return j, nil
}

// Job reads a job's entry.
func (s *Store) Job(ctx context.Context, name string) (Entry, error) {
	return s.conn.Get(ctx, JobKey(name))
}

// Jobs calls each with every job's entry, in the order of their keys.
func (s *Store) Jobs(ctx context.Context, each func(name string, e Entry)) error {
	return s.scan(ctx, jobsDir, func(key string, e Entry) { each(names.Unescape(key[len(jobsDir):]), e) })
}

// PutJob replaces the entry was with j. It keeps the fields that a newer build
// stored, and removes the records of a generation that j ends.
func PutJob(name string, was Entry, j jobstate.Record) Edit {
	ops := []registry.Op{put(JobKey(name), j)}
	if before, err := DecodeJob(name, was); err == nil {
		ops[0].Value = withUnknownFields(ops[0].Value, was.Value, encode(before))
		if j.Generation != before.Generation {
			ops = append(ops, registry.DeleteDir(generationDir(shardsDir, name, before.Generation)),
				// Only a generation whose layout is kept can be backfilled.
				registry.DeleteDir(generationDir(irregularDir, name, before.Generation-layoutsKept)))
		}
	}
	return edit(ops...).ifAt(JobKey(name), was.Revision)
}

// withUnknownFields adds to a JSON object the fields that stored has and known lacks.
func withUnknownFields(object, stored, known []byte) []byte {
	fields := func(object []byte) map[string]json.RawMessage {
		all, _ := decode[map[string]json.RawMessage]("", Entry{Value: object})
		return all
	}
	unknown := fields(stored)
	for field := range fields(known) {
		delete(unknown, field)
	}
	if len(unknown) == 0 {
		return object
	}
	maps.Copy(unknown, fields(object))
	return encode(unknown)
}

// TouchJob stores a job as it was read, so that every write that requires its old revision is refused.
func TouchJob(name string, of Entry) Edit {
	return edit(registry.Put(JobKey(name), of.Value)).ifAt(JobKey(name), of.Revision)
}

// CreateJob stores a new job with its spec byte for byte as declared, so that the leader
// can compare the two without decoding them.
func CreateJob(name string, spec json.RawMessage, timeline jobstate.Timeline) Edit {
	value := slices.Concat([]byte(`{"spec":`), spec, []byte(","), encode(timeline)[1:])
	return edit(registry.Put(JobKey(name), value)).ifAt(JobKey(name), 0)
}

// RemoveJob removes all that is stored of a job. No shard of it may have a live owner.
func RemoveJob(name string, was Entry) Edit {
	ops := []registry.Op{registry.Delete(JobKey(name)), registry.Delete(planKey(name))}
	for _, dir := range []string{
		shardsDir, commandsDir, historyDir, tasksDir, failedDir, retryingDir, stoppedDir, recurringDir,
		requestsDir, triggersDir, flowDir, fannedDir, resultsDir, windowsDir, irregularDir, crashesDir,
	} {
		ops = append(ops, registry.DeleteDir(jobDir(dir, name)))
	}
	return edit(ops...).ifAt(JobKey(name), was.Revision)
}
