package shard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/queue"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
)

// Config is what shards need besides their host.
type Config struct {
	// Declared returns what the node's code says of a job. It is called under Set.mu.
	Declared func(job string) Declaration
	// Labels are the node's, for the selectors of broadcasts.
	Labels map[string]string
	Queues *queue.Set
	Flows  Flows
	// BroadcastStarts reads what nodes have stored before a run of a broadcast, by node.
	BroadcastStarts func(ctx context.Context, job string) (map[string]scheduler.BroadcastStart, error)
}

// Set holds what a node has seen of each job, and the shards that it has a part in.
type Set struct {
	host    *host.Host
	config  Config
	backlog backlog
	owned   atomic.Int64
	// blocked means that a shard found that the lease allowed no start.
	blocked atomic.Bool

	// mu guards jobs and their entries. It is held for one job at a time, so that
	// cancelling runs never waits for a large update.
	mu   sync.Mutex
	jobs map[string]*jobEntry
}

// NewSet returns a set that knows of no job.
func NewSet(h *host.Host, config Config) *Set {
	return &Set{host: h, config: config, backlog: backlog{runtime: h.Runtime}, jobs: map[string]*jobEntry{}}
}

// Apply takes in what the watch has seen. nodeLeft says that a node's registration has gone,
// which may have orphaned any shard.
func (s *Set) Apply(u store.Update, nodeLeft bool) {
	requests := map[string][]store.RequestID{}
	for id := range u.Requests {
		requests[id.Job] = append(requests[id.Job], id)
	}
	changed := slices.AppendSeq(slices.AppendSeq(slices.Collect(maps.Keys(u.Jobs)), maps.Keys(u.Plans)), maps.Keys(requests))
	slices.Sort(changed)
	for _, name := range slices.Compact(changed) {
		// These change as one: a resize relies on a shard knowing all requests that came before it.
		s.edit(name, func(j *jobEntry) {
			if entry, ok := u.Jobs[name]; ok {
				j.stored = entry
			}
			if plan, ok := u.Plans[name]; ok {
				j.plan = plan
			}
			for _, id := range requests[name] {
				j.requests = j.requests.With(id.ID, store.DecodeRequest(id.ID, u.Requests[id]))
			}
		})
	}
	for _, id := range slices.SortedFunc(maps.Keys(u.Commands), compareIDs) {
		s.edit(id.Job, func(j *jobEntry) { j.setCommand(id.Index, u.Commands[id]) })
	}
	if u.Restored {
		s.rewindBroadcasts()
	}
	if nodeLeft || u.Relisted {
		for _, sh := range s.all() {
			sh.reread()
		}
		s.config.Queues.CheckPermit()
		return
	}
	for _, id := range slices.SortedFunc(maps.Keys(u.Released), compareIDs) {
		if sh := s.find(id); sh != nil {
			sh.reread()
		}
	}
}

// rewindBroadcasts follows a restore of etcd. Other shards read their records again.
func (s *Set) rewindBroadcasts() {
	for _, sh := range s.all() {
		if sh.kind == jobstate.Broadcast {
			sh.update(func(st *step) { sh.machine.Restored(st.Requests) })
		}
	}
}

// Refresh works out anew which shards of these jobs the node should have. Call it
// when their declarations change, or the part of the permit that is about broadcasts.
func (s *Set) Refresh(jobs ...string) {
	for _, name := range jobs {
		s.edit(name, func(*jobEntry) {})
	}
}

// Jobs returns the names of all jobs that the node has seen, to Refresh them for a new session.
func (s *Set) Jobs() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.jobs))
}

// Stored returns a job's record as last seen.
func (s *Set) Stored(job string) store.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.jobs[job]; j != nil {
		return j.stored
	}
	return store.Entry{}
}

// Followed reports whether a job has a follow-up.
func (s *Set) Followed(job string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	j := s.jobs[job]
	if j != nil && j.followedAt != j.stored.Revision {
		stored, _ := jobstate.Decode(j.stored.Value, j.stored.Revision) // A corrupt job has none.
		j.followed, j.followedAt = stored.Followed, j.stored.Revision
	}
	return j != nil && j.followed
}

// StepAll lets every shard and task act on a change of the permit, the lease or the clock.
func (s *Set) StepAll() {
	for _, sh := range s.all() {
		sh.update(nil)
	}
	s.config.Queues.CheckPermit()
}

// Unblock steps the shards if any has waited for the lease. Call it from time to time while the lease allows starts.
func (s *Set) Unblock() {
	if s.blocked.Swap(false) {
		s.StepAll()
	}
}

// Owned counts the shards that the node owns.
func (s *Set) Owned() int { return int(s.owned.Load()) }

// RunningIDs returns, in order, the Run.ID of each handler that has not returned, for tasks too.
func (s *Set) RunningIDs() []string {
	ids := s.config.Queues.RunningIDs()
	for _, sh := range s.all() {
		sh.mu.Lock()
		if id := sh.workload.running(); id != "" {
			ids = append(ids, id)
		}
		sh.mu.Unlock()
	}
	slices.Sort(ids)
	return ids
}

func (s *Set) find(id store.ShardID) *shard {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.jobs[id.Job]; j != nil {
		return j.shards[id.Index]
	}
	return nil
}

func (s *Set) all() (shards []*shard) {
	s.mu.Lock()
	for _, j := range s.jobs {
		shards = slices.AppendSeq(shards, maps.Values(j.shards))
	}
	s.mu.Unlock()
	return inOrder(shards)
}

// inOrder sorts shards, so that the same events always have the same effects. The simulation's replays rely on that.
func inOrder(shards []*shard) []*shard {
	slices.SortFunc(shards, func(a, b *shard) int { return compareIDs(a.id(), b.id()) })
	return shards
}

func compareIDs(a, b store.ShardID) int {
	return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Index, b.Index))
}
