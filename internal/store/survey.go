package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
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
	pending, err := s.listDir(ctx, pendingDir)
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
	var sheets overlay
	var last *StoredJob
	err = s.scan(ctx, shardsDir, func(key string, e Entry) {
		name, _, _ := strings.Cut(key[len(shardsDir):], "/")
		j := jobs[names.Unescape(name)]
		if j != last {
			last, sheets = j, overlay{}
		}
		if j != nil && !sheets.sheet(key, e) {
			j.Shards = append(j.Shards, sheets.record(key, e))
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
	for keys := range slices.Chunk(keys, maxOps) {
		entries, err := s.get(ctx, keys...)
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

// Jobs calls each with every job's entry, in the order of their keys.
func (s *Store) Jobs(ctx context.Context, each func(name string, e Entry)) error {
	return s.scan(ctx, jobsDir, func(key string, e Entry) { each(names.Unescape(key[len(jobsDir):]), e) })
}

// Declared reads the live nodes' declarations: by job, the nodes that declare each
// distinct spec. With a name, it keeps only that job's.
func (s *Store) Declared(ctx context.Context, only string) (map[string]map[string][]string, error) {
	nodesOf := map[string][]string{}
	quoted := string(encode(only))
	err := s.scan(ctx, declaredDir, func(key string, e Entry) {
		if page := string(e.Value); only == "" || strings.Contains(page, quoted) {
			node, _, _ := splitNumber[int](key[len(declaredDir):])
			nodesOf[page] = append(nodesOf[page], node)
		}
	})
	declared := map[string]map[string][]string{}
	for page, nodes := range nodesOf {
		var specs map[string]json.RawMessage
		_ = json.Unmarshal([]byte(page), &specs) // A corrupt page declares nothing.
		for name, spec := range specs {
			if only == "" || name == only {
				variants := declared[name]
				set(&variants, string(spec), append(variants[string(spec)], nodes...))
				declared[name] = variants
			}
		}
	}
	return declared, err
}

// Dump calls each with every whole key of the namespace, in order.
func (s *Store) Dump(ctx context.Context, each func(key string, value []byte)) error {
	return s.scan(ctx, "", func(key string, e Entry) { each(s.prefix+key, e.Value) })
}

// Namespaces returns the namespaces in this etcd, leaping from each to the next.
func (s *Store) Namespaces(ctx context.Context) (all []string, _ error) {
	for from := root; ; {
		page, err := s.page(ctx, from, clientv3.GetPrefixRangeEnd(root), 0, 1)
		if err != nil || len(page.Kvs) == 0 {
			return all, err
		}
		name, _, inside := strings.Cut(string(page.Kvs[0].Key[len(root):]), "/")
		if from = after(page); inside {
			all, from = append(all, names.Unescape(name)), clientv3.GetPrefixRangeEnd(root+name+"/")
		}
	}
}
