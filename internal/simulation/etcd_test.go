package simulation

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/leader/reconcile"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/registry"
	"github.com/rota/rota/sharding"
)

// The namespace has one scheduled job, one queue, and perhaps a follow-up that no node runs.
const (
	jobName      = "j"
	queueName    = "q"
	followUpName = "f"
)

// etcd holds keys and bytes, as the real one does. For the checker it also keeps the job decoded.
type etcd struct {
	world    *world
	revision int64
	keys     map[string]store.Entry
	// log is what watches deliver, in order. Each entry adds to a node's next update.
	log []func(*node, *store.Update)
	// leases is in the order of joining.
	leases   []string
	expiries map[string]time.Duration

	job      *storedJob
	plan     []string
	commands [mostShards]scheduler.Command
	requests scheduler.Requests
	// records are those of the job's present generation, and packed says which were last written to a pack.
	records [mostShards]scheduler.Record
	packed  [mostShards]bool
}

type storedJob struct {
	jobstate.Record
	parsed *jobstate.Parsed
}

func (j *storedJob) oneOff() bool { return strings.HasPrefix(j.parsed.Spec.Schedule, "@at") }

func newEtcd(w *world) etcd {
	return etcd{world: w, keys: map[string]store.Entry{}, expiries: map[string]time.Duration{}}
}

func (e *etcd) registered(lease string) bool { return slices.Contains(e.leases, lease) }

func (e *etcd) jobRevision(name string) int64 { return e.keys[store.JobKey(name)].Revision }

// put writes a key at the present revision, or deletes it if the value is nil.
func (e *etcd) put(key string, value []byte) store.Entry {
	if value == nil {
		delete(e.keys, key)
	} else {
		e.keys[key] = store.Entry{Value: value, Revision: e.revision, Created: cmp.Or(e.keys[key].Created, e.revision)}
	}
	return e.keys[key]
}

func (e *etcd) list(dir string) map[string]store.Entry {
	entries := maps.Clone(e.keys)
	maps.DeleteFunc(entries, func(key string, _ store.Entry) bool { return !strings.HasPrefix(key, dir) })
	return entries
}

func (e *etcd) deleteDir(dir string) {
	maps.DeleteFunc(e.keys, func(key string, _ store.Entry) bool { return strings.HasPrefix(key, dir) })
}

// publish sends a change to every watch, each with its own delay. Changes that are published
// within one event arrive together, as those of one revision do.
func (e *etcd) publish(change func(*node, *store.Update)) {
	w := e.world
	e.log = append(e.log, change)
	w.next(nil, func() {
		upTo := len(e.log)
		for _, n := range w.nodes {
			wait := max(n.stalledUntil, n.cutUntil, w.now) - w.now
			w.after(wait+w.upTo(40*time.Millisecond), n, func() { n.see(upTo) })
		}
	})
}

func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// apply makes a change if its conditions hold.
func (e *etcd) apply(c registry.Change) registry.Result {
	for i, condition := range c.If {
		if e.keys[condition.Key].Revision != condition.Revision {
			return registry.Result{Failed: i}
		}
	}
	e.revision++
	for _, op := range c.Then {
		switch op.Kind {
		case registry.OpDeleteDir:
			e.deleteDir(op.Key)
		case registry.OpDelete:
			e.put(op.Key, nil)
		default:
			e.put(op.Key, op.Value)
		}
	}
	var released store.ShardID
	if json.Unmarshal(c.Signal, &released) == nil {
		e.publish(func(_ *node, u *store.Update) { set(&u.Released, released, struct{}{}) })
	}
	return registry.Result{Revision: e.revision}
}

// checkRecords decodes what a session's change has made of the job's records. Each that differs
// must now be exactly what that session is writing.
func (e *etcd) checkRecords(s *session, c registry.Change) {
	w, dir := e.world, store.ShardsDir(jobName)
	entries, packed := map[string]store.Entry{}, false
	for _, op := range c.Then {
		if strings.HasPrefix(op.Key, dir) {
			entries[op.Key], packed = e.keys[op.Key], packed || strings.Contains(op.Key, "/+")
		}
	}
	if packed {
		entries = e.list(dir)
	}
	stored := store.DecodeShards(entries)
	slices.SortFunc(stored, func(a, b store.StoredShard) int { return a.Index - b.Index })
	for _, shard := range stored {
		i, write := shard.Index, s.writing[shard.Index]
		switch {
		case shard.Err != nil:
			w.failf("shard %d cannot be read: %v", i, shard.Err)
		case packed && sameRecord(shard.Record, e.records[i]):
		case write == nil || !sameRecord(shard.Record, write.Record):
			w.failf("shard %d is read as %s, which %s did not write", i, mustJSON(shard.Record), s.lease)
		default:
			e.written(s.lease, i, write, packed)
		}
	}
}

// sameRecord ignores tokens, as a packed record has that of the write which acquired the shard: 0.
func sameRecord(a, b scheduler.Record) bool {
	a.Token, b.Token = 0, 0
	return a == b || reflect.DeepEqual(a, b)
}

func (e *etcd) written(lease string, shard int, write *scheduler.Write, packed bool) {
	w := e.world
	if w.tracing {
		w.logf("%s shard %d writes %s: revision %d, packed %v", lease, shard, mustJSON(write.Record), e.revision, packed)
	}
	if packed {
		w.totals.PackedRecords++
	} else if write.Acquire && e.packed[shard] {
		w.totals.PackedRecoveries++
	}
	w.checker.written(lease, shard, &e.records[shard], write)
	e.records[shard], e.packed[shard] = write.Record, packed
	e.records[shard].Token = cmp.Or(write.Record.Token, e.revision)
	if write.IfCommand != 0 {
		e.setCommand(shard, nil)
	}
}

func (e *etcd) grant(lease string) {
	e.revision++
	e.put(store.NodeKey(lease), []byte("{}"))
	e.leases, e.expiries[lease] = append(e.leases, lease), e.world.now+e.world.ttl
	e.announce(lease, false)
	e.expire(lease)
}

func (e *etcd) announce(lease string, draining bool) {
	e.publish(func(n *node, _ *store.Update) {
		n.leases[lease] = true
		n.snapshot.Members.SetNode(reconcile.Node{Node: sharding.Node{ID: lease, Name: lease, Weight: 1}, Pages: 1, Draining: draining})
	})
}

func (e *etcd) declare(lease string, page []byte) {
	e.publish(func(n *node, _ *store.Update) { n.snapshot.Members.SetPage(lease, 0, page) })
}

func (e *etcd) expire(lease string) {
	w := e.world
	if left := e.expiries[lease] - w.now; left > 0 {
		w.after(left, nil, func() { e.expire(lease) })
	} else if e.registered(lease) {
		w.logf("lease %s expires", lease)
		e.revoke(lease)
	}
}

func (e *etcd) revoke(lease string) {
	e.revision++
	e.put(store.NodeKey(lease), nil)
	e.leases = slices.DeleteFunc(e.leases, func(l string) bool { return l == lease })
	e.publish(func(n *node, u *store.Update) {
		delete(n.leases, lease)
		n.snapshot.Members.RemoveNode(lease)
		n.snapshot.Members.RemovePage(lease, 0)
		set(&u.Nodes, lease, store.Entry{})
	})
}

// setJob stores a job's record, or removes it if that is nil.
func (e *etcd) setJob(name string, record *jobstate.Record) {
	w := e.world
	var value []byte
	if record != nil {
		value = mustJSON(record)
	}
	w.logf("job %s is %s", name, value)
	e.revision++
	entry := e.put(store.JobKey(name), value)
	var stored *storedJob
	if record != nil {
		parsed, err := jobstate.Parse(namespace, value, e.revision)
		if err != nil {
			w.failf("the stored job is unreadable: %v", err)
			return
		}
		stored = &storedJob{*record, parsed}
	}
	e.publish(func(n *node, u *store.Update) {
		set(&u.Jobs, name, entry)
		delete(n.snapshot.Jobs, name)
		if stored != nil {
			n.snapshot.Jobs[name] = reconcile.DecodeJob(name, value, entry.Revision)
		}
		if name == jobName && stored != nil {
			n.parsed = stored.parsed
		}
	})
	if name != jobName {
		return
	}
	switch {
	case e.job == nil:
		w.checker = newChecker(w)
	case stored == nil:
		e.removeShards()
	case stored.Generation != e.job.Generation:
		w.checker.resized(e.job.parsed.Spec.Shards, stored.Since)
		e.removeShards()
	}
	e.job = stored
}

func (e *etcd) putJob(record jobstate.Record) { e.setJob(jobName, &record) }

func (e *etcd) removeShards() {
	e.deleteDir(store.ShardsDir(jobName))
	clear(e.records[:])
	clear(e.packed[:])
}

func (e *etcd) removeJob() {
	e.world.totals.Deletes++
	e.setJob(jobName, nil)
	e.setPlan(jobName, nil)
	for _, q := range e.requests {
		e.setRequest(q.ID, nil)
	}
	for shard, command := range e.commands {
		if command.Revision != 0 {
			e.setCommand(shard, nil)
		}
	}
}

func (e *etcd) setPlan(name string, nodes []string) {
	e.revision++
	var entry store.Entry
	if nodes != nil {
		plan := store.Plan{}
		for shard, node := range nodes {
			plan[node] = append(plan[node], shard)
		}
		entry = store.Entry{Value: mustJSON(plan), Revision: e.revision}
	}
	if name == jobName {
		e.plan = nodes
	}
	e.publish(func(n *node, u *store.Update) {
		set(&u.Plans, name, entry)
		n.snapshot.Plans[name] = nodes
		if nodes == nil {
			delete(n.snapshot.Plans, name)
		}
	})
}

func (e *etcd) putCommand(shard int, kind scheduler.CommandKind) {
	e.world.logf("command for shard %d: %s", shard, kind)
	e.revision++
	e.setCommand(shard, mustJSON(scheduler.Command{Kind: kind, Run: e.records[shard].Next}))
	e.world.checker.commanded(shard, kind)
}

func (e *etcd) setCommand(shard int, value []byte) {
	id := store.ShardID{Job: jobName, Index: shard}
	entry := e.put(store.CommandKey(id), value)
	e.commands[shard].Revision = entry.Revision
	e.publish(func(_ *node, u *store.Update) { set(&u.Commands, id, entry) })
}

// setRequest stores a request at the present revision, or removes it if it is nil.
func (e *etcd) setRequest(id int64, q *scheduler.Request) {
	var entry store.Entry
	if q != nil {
		q.ID, q.Revision = id, e.revision
		entry = store.Entry{Value: mustJSON(q), Revision: e.revision}
	}
	e.requests = e.requests.With(id, q)
	e.publish(func(_ *node, u *store.Update) { set(&u.Requests, store.RequestID{Job: jobName, ID: id}, entry) })
}
