package simulation

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/host"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/registry"
)

// session is a node's lease and its connection to etcd. It is a host.Session, and the store.Transport
// under the real store.Records. The methods for broadcasts and sub-tasks are never called.
type session struct {
	host.Session
	node    *node
	lease   string
	guard   failover.Guard
	ctx     context.Context
	cancel  context.CancelFunc
	records *store.Records
	// writing holds the write that each of the job's shards has in progress.
	writing map[int]*scheduler.Write
	// blocked holds, by number, the calls whose goroutines wait for an answer.
	blocked map[int]chan error
	calls   int
}

func newSession(n *node, lease string) *session {
	s := &session{node: n, lease: lease, writing: map[int]*scheduler.Write{}, blocked: map[int]chan error{}}
	s.guard = s.guard.Renewed(time.Now(), n.world.ttl)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.records = store.NewRecords(s)
	return s
}

func (s *session) end() {
	s.guard = failover.Guard{}
	s.cancel()
	for _, number := range slices.Sorted(maps.Keys(s.blocked)) {
		s.node.world.after(0, s.node, func() { s.answer(number, s.ctx.Err()) })
	}
}

func (s *session) ID() string               { return s.lease }
func (s *session) Guard() failover.Guard    { return s.guard }
func (s *session) Context() context.Context { return s.ctx }
func (s *session) MayAcquire() bool         { return true }
func (s *session) TokenBase() int64         { return 0 }

// call runs apply in etcd if the lease still stands then, and later reply on the node. A request may
// land after its sender has died. A lost reply is a late one, as the registry asks again until it knows.
func (s *session) call(latency time.Duration, apply, reply func()) {
	n, w := s.node, s.node.world
	if w.ended() {
		return
	}
	oneWay := func() time.Duration {
		d := max(n.cutUntil-w.now, 0) + latency/2 + w.upTo(latency/8+2*time.Millisecond)
		if !w.calm && w.oneIn(50) {
			d += w.upTo(2 * w.ttl)
		}
		return d
	}
	w.after(oneWay(), nil, func() {
		if w.etcd.registered(s.lease) {
			apply()
			w.after(oneWay(), n, func() {
				if s.ctx.Err() == nil {
					reply()
				}
			})
		}
	})
}

// await is call for a goroutine that waits for the reply, or for the end of the session.
func (s *session) await(latency time.Duration, apply func()) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	s.calls++
	number, answer := s.calls, make(chan error, 1)
	s.blocked[number] = answer
	s.call(latency, apply, func() { s.answer(number, nil) })
	return receive(s.node.world, answer)
}

func (s *session) answer(number int, err error) {
	answer := s.blocked[number]
	delete(s.blocked, number)
	answer <- err
}

func (s *session) Read(key string, done func(store.Entry)) {
	s.ReadAll([]string{key}, func(entries []store.Entry) { done(entries[0]) })
}

func (s *session) ReadAll(keys []string, done func([]store.Entry)) {
	var entries []store.Entry
	s.call(0, func() {
		for _, key := range keys {
			entries = append(entries, s.node.world.etcd.keys[key])
		}
	}, func() { done(entries) })
}

func (s *session) Submit(write registry.Write) {
	w := s.node.world
	if w.ended() {
		return
	}
	w.after(0, s.node, func() {
		change := write.Build()
		var result registry.Result
		s.call(w.latency, func() {
			result = w.etcd.apply(change)
			if result.Revision == 0 {
				w.totals.Refused++
			} else {
				w.etcd.checkRecords(s, change)
			}
		}, func() { write.Done(result) })
	})
}

func (s *session) Shard(id store.ShardID, generation int64, shards int) host.Record {
	record := s.records.Shard(id, generation, shards)
	if id.Job != jobName {
		return record
	}
	return observedRecord{record, s, id.Index}
}

// observedRecord shows the checker what a shard means to write.
type observedRecord struct {
	*store.Shard
	session *session
	index   int
}

func (r observedRecord) Store(w *scheduler.Write, done func(int64, scheduler.Refusal)) {
	s := r.session
	if s.node.world.ended() {
		return
	}
	s.writing[r.index] = w
	r.Shard.Store(w, func(revision int64, why scheduler.Refusal) {
		if s.writing[r.index] == w {
			delete(s.writing, r.index)
		}
		done(revision, why)
	})
}
