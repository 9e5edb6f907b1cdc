package store

import (
	"context"
	"slices"
	"strings"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

// StoredJob is what operators need to see of a job.
type StoredJob struct {
	Entry
	// Job is the Entry decoded, unless DecodeError is set.
	Job         jobstate.Job
	DecodeError error
	Shards      []StoredShard
	Requests    scheduler.Requests
	// Windows holds the records of open windows. They are read after the shards, so they
	// hold every failure that those show.
	Windows []StoredWindows
	// Blocked and OldestBlocked are those of a follow-up's state. Blocked also counts the windows
	// that it has given up and that are not in Windows yet.
	Blocked       int
	OldestBlocked flow.BlockedWindow
	// Refusal, if set, says why a write for the job cannot be made.
	Refusal string
}

// NewStoredJob decodes a job's record, and reads nothing else.
func NewStoredJob(e Entry) *StoredJob {
	j := &StoredJob{Entry: e}
	j.Job, j.DecodeError = jobstate.Decode(e.Value, e.Revision)
	return j
}

// Snapshot reads all jobs with their records and requests, though not at one revision.
func (s *Store) Snapshot(ctx context.Context) (map[string]*StoredJob, error) {
	jobs := map[string]*StoredJob{}
	err := s.scan(ctx, jobsDir, func(key string, e Entry) { jobs[names.Unescape(key[len(jobsDir):])] = NewStoredJob(e) })
	if err != nil {
		return nil, err
	}
	entries, err := s.list(ctx, requestsDir)
	if err != nil {
		return nil, err
	}
	for name, requests := range requestsIn(entries) {
		if j := jobs[name]; j != nil {
			j.Requests = requests
		}
	}
	if err := s.readBlocked(ctx, jobs); err != nil {
		return nil, err
	}
	err = s.scan(ctx, unstoredDir, func(key string, e Entry) {
		if j := jobs[names.Unescape(key[len(unstoredDir):])]; j != nil {
			j.Refusal = refusalOf(j.Entry, e)
		}
	})
	if err != nil {
		return nil, err
	}
	var packs unpacker
	var last *StoredJob
	err = s.scan(ctx, shardsDir, func(key string, e Entry) {
		name, _, _ := strings.Cut(key[len(shardsDir):], "/")
		j := jobs[names.Unescape(name)]
		if j != last {
			last, packs = j, unpacker{}
		}
		if j != nil && !packs.addPack(key, e) {
			j.Shards = append(j.Shards, packs.record(key, e))
		}
	})
	if err != nil {
		return nil, err
	}
	return jobs, s.Windows(ctx, "", func(w StoredWindows) {
		if j := jobs[w.ID.Job]; j != nil {
			j.Windows = append(j.Windows, w)
		}
	})
}

// SnapshotJob is Snapshot for one job.
func (s *Store) SnapshotJob(ctx context.Context, name string, entry Entry) (j *StoredJob, err error) {
	j = NewStoredJob(entry)
	j.Requests, err = s.Requests(ctx, name)
	if err == nil {
		j.Shards, err = s.Shards(ctx, name)
	}
	if err == nil {
		j.Refusal, err = s.Refusal(ctx, name, entry)
	}
	if err == nil {
		// This comes before the windows, as a window that is given up moves from the state to them.
		err = s.readBlocked(ctx, map[string]*StoredJob{name: j})
	}
	if err != nil {
		return nil, err
	}
	return j, s.Windows(ctx, name, func(w StoredWindows) { j.Windows = append(j.Windows, w) })
}

func (s *Store) readBlocked(ctx context.Context, jobs map[string]*StoredJob) error {
	var keys []string
	var flowing []*StoredJob
	for name, j := range jobs {
		if j.Job.MayFlow() {
			keys, flowing = append(keys, stateKey(name)), append(flowing, j)
		}
	}
	for keys := range slices.Chunk(keys, registry.MaxOps) {
		entries, err := s.conn.GetAll(ctx, keys...)
		if err != nil {
			return err
		}
		for _, e := range entries {
			state := DecodeState(e)
			flowing[0].Blocked, flowing[0].OldestBlocked = state.BlockedWindows()
			flowing = flowing[1:]
		}
	}
	return nil
}
