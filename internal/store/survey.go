package store

import (
	"context"
	"slices"
	"strings"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

// StoredJob is what operators need to see of a job.
type StoredJob struct {
	Entry
	Shards   []StoredShard
	Requests scheduler.Requests
	// Windows holds the records of open windows. They are read after the shards, so they
	// hold every failure that those show.
	Windows []StoredWindows
	// Blocked and Stall are those of a follow-up's state. Blocked also counts the windows
	// that it has given up and that are not in Windows yet.
	Blocked int
	Stall   flow.Stall
	// Refusal, if set, says why a write for the job cannot be made.
	Refusal string
}

// Survey reads all jobs with their records and requests, though not at one revision.
func (s *Store) Survey(ctx context.Context) (map[string]*StoredJob, error) {
	jobs := map[string]*StoredJob{}
	err := s.scan(ctx, jobsDir, func(key string, e Entry) { jobs[names.Unescape(key[len(jobsDir):])] = &StoredJob{Entry: e} })
	if err != nil {
		return nil, err
	}
	pending, err := s.list(ctx, requestsDir)
	if err != nil {
		return nil, err
	}
	for name, requests := range requestsIn(pending) {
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

// SurveyJob is Survey for one job.
func (s *Store) SurveyJob(ctx context.Context, name string, entry Entry) (j *StoredJob, err error) {
	j = &StoredJob{Entry: entry}
	if j.Requests, err = s.Requests(ctx, name); err != nil {
		return nil, err
	}
	if j.Shards, err = s.Shards(ctx, name); err != nil {
		return nil, err
	}
	if j.Refusal, err = s.Refusal(ctx, name, entry); err != nil {
		return nil, err
	}
	// Before the windows, as what is given up moves from the state to them.
	if err = s.readBlocked(ctx, map[string]*StoredJob{name: j}); err != nil {
		return nil, err
	}
	return j, s.Windows(ctx, name, func(w StoredWindows) { j.Windows = append(j.Windows, w) })
}

func (s *Store) readBlocked(ctx context.Context, jobs map[string]*StoredJob) error {
	var keys []string
	var flowing []*StoredJob
	for name, j := range jobs {
		if MayFlow(j.Entry) {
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
			flowing[0].Blocked, flowing[0].Stall = state.HeldUp()
			flowing = flowing[1:]
		}
	}
	return nil
}

// Dump calls each with every whole key of the namespace, in order.
func (s *Store) Dump(ctx context.Context, each func(key string, value []byte)) error {
	return s.scan(ctx, "", func(key string, e Entry) { each(s.conn.Prefix()+key, e.Value) })
}

// Namespaces returns the namespaces in this etcd. It reads one key of each.
func (s *Store) Namespaces(ctx context.Context) (all []string, _ error) {
	conn := s.conn.WithPrefix(root)
	for rest := (registry.Range{}); ; {
		page, err := conn.Page(ctx, rest, 0, 1)
		if err != nil || page.Len() == 0 {
			return all, err
		}
		rest.From = page.After(1)
		if name, _, inside := strings.Cut(rest.From, "/"); inside {
			all, rest.From = append(all, names.Unescape(name)), registry.Dir(name+"/").To
		}
	}
}
