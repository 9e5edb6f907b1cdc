package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/quota"
)

var errUnregistered = errors.New("the node's registration is gone")

// lane sends batches one after another, each guarded by the node's registration
// and by a sequence key that it compares and replaces. So of all copies of a
// batch that were sent, at most one lands, and none after the lane has moved on.
type lane struct {
	session *Session
	key     string
	batch   *batch
	// stored is the sequence key's value, and issued the last number given to a batch.
	stored sequence
	issued int
	// revision is that of the last batch that landed.
	revision int64
}

// sequence is a lane's last batch, with what all its batches have written. The leader
// adds those up, so knowing Rota's part of etcd costs no write of its own.
type sequence struct {
	number int
	quota.Writes
}

func (s sequence) String() string {
	if s.number == 0 {
		return "0"
	}
	return fmt.Sprintf("[%d,%d,%d]", s.number, s.Added, s.Replaced)
}

func parseSequence(value []byte) (s sequence, err error) {
	if string(value) != "0" {
		_, err = fmt.Sscanf(string(value), "[%d,%d,%d]", &s.number, &s.Added, &s.Replaced)
	}
	return s, err
}

// seqKey numbers lanes from 1. Format 1 began at 0, which tells its sessions apart.
func (s *Session) seqKey(lane int) string { return seqDir + s.id + "/" + strconv.Itoa(lane+1) }

func (l *lane) run() {
	s := l.session
	var writes []*write
	for {
		if writes = s.writes.take(s.ctx, writes); writes == nil {
			return
		}
		sent, left := l.pack(writes)
		allowed, spent := s.pace(sent)
		if len(allowed) < len(sent) {
			l.batch.reset()
			sent, allowed = l.pack(allowed)
			left = slices.Concat(allowed, left)
		}
		again, err := l.commit(sent)
		s.throttle.landed(spent, l.revision)
		if err != nil {
			s.end(err)
			return
		}
		l.batch.reset()
		s.writes.done()
		writes = slices.Concat(again, left)
	}
}

func (l *lane) pack(writes []*write) (sent, left []*write) {
	l.batch.most = l.session.limits.forBatch()
	// etcd counts more for each operation than a batch does.
	if headroom := l.session.store.headroom.Load(); headroom > 0 {
		l.batch.most.bytes = int(min(int64(l.batch.most.bytes), headroom/2))
	}
	most, replaced := l.session.store.perRevision.Load(), int64(0)
	for i, w := range writes {
		if w.build != nil {
			w.change, w.build = w.build(w.index), nil
		}
		w.space = w.change.writes(l.session.store)
		replaced += w.space.Replaced
		if i > 0 && most > 0 && replaced > most || !l.batch.add(&w.change) {
			return writes[:i], writes[i:]
		}
	}
	return writes, nil
}

// commit settles the packed batch. It is all or nothing, so when a guard does not
// hold, it refuses the writes that rely on it and returns the others.
func (l *lane) commit(writes []*write) (again []*write, err error) {
	if len(writes) == 0 {
		return nil, nil
	}
	limits := &l.session.limits
	if limits.exceededBy(l.batch.size()) {
		return l.refuse(writes), nil
	}
	var space quota.Writes
	for _, w := range writes {
		space = space.Plus(w.space)
	}
	revision, err := l.land(space)
	if isTooLarge(err) && l.batch.bytes > 0 {
		limits.learn(l.batch.size(), err)
		return l.refuse(writes), nil
	}
	if err != nil {
		return nil, err
	}
	if revision != 0 {
		l.revision = revision
		for _, w := range writes {
			w.done(w.index, revision, 0)
		}
		return nil, nil
	}

	broken, err := l.session.store.brokenGuards(l.session.ctx, l.batch.guards)
	if err != nil {
		return nil, err
	}
	for _, w := range writes {
		if i := slices.IndexFunc(w.change.guards, func(g guard) bool { return broken[g] }); i >= 0 {
			w.done(w.index, 0, i)
		} else {
			again = append(again, w)
		}
	}
	return again, nil
}

// refuse settles a batch that is too large. It returns several writes, to be packed into smaller ones.
func (l *lane) refuse(writes []*write) (again []*write) {
	if len(writes) > 1 {
		return writes
	}
	w := writes[0]
	l.session.noteTooLarge(&w.change, l.batch.size())
	w.done(w.index, 0, tooLarge)
	return nil
}

// land returns the revision at which the batch landed, or 0 if it never will.
func (l *lane) land(space quota.Writes) (int64, error) {
	l.session.moving.RLock()
	defer l.session.moving.RUnlock()
	compares, ops := l.batch.etcd(l.session.lease())
	l.issued++
	number := l.issued
	revision, unsure, refusal := l.send(number, space, compares, ops)
	// Members can have different limits, so another may have taken what one found too large.
	if refusal != nil && !isTooLarge(refusal) || revision != 0 || !unsure {
		return revision, refusal
	}
	// A copy that timed out may still be on its way, and a guard that fails now
	// may hold by then, as when a former owner's lease expires. Move the sequence
	// on with an empty batch; if the copy got there first, it has landed after all.
	l.issued++
	revision, _, err := l.send(l.issued, quota.Writes{}, nil, nil)
	if err == nil && l.stored.number != number {
		return 0, refusal
	}
	return revision, err
}

// send repeats one transaction until etcd answers. It returns the revision at
// which the sequence moved, or 0 if it has not, and whether a try went unanswered.
func (l *lane) send(number int, space quota.Writes, compares []clientv3.Cmp, ops []clientv3.Op) (revision int64, unsure bool, err error) {
	s := l.session
	registration := s.store.prefix + s.registration(s.id)
	if s.config.guest {
		registration = l.key
	}
	compares = append(compares,
		clientv3.Compare(clientv3.CreateRevision(registration), ">", 0),
		clientv3.Compare(clientv3.Value(l.key), "=", l.stored.String()))
	own := quota.Stored(len(l.key) + len("[1000,1000000,1000000]"))
	next := sequence{number, l.stored.Plus(space).Plus(quota.Writes{Added: own, Replaced: own})}
	ops = append(ops, clientv3.OpPut(l.key, next.String(), clientv3.WithLease(s.lease())))

	var tries atomic.Int64
	resp, err := persist(s.ctx, s.store, writing, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		tries.Add(1)
		return s.store.client.Txn(ctx).If(compares...).Then(ops...).
			Else(clientv3.OpGet(registration), clientv3.OpGet(l.key)).Commit()
	})
	unsure = tries.Load() > 1
	if err != nil {
		return 0, unsure, err
	}
	if resp.Succeeded {
		l.stored = next
		return resp.Header.Revision, unsure, nil
	}
	entry := entryAt(resp, 1)
	stored, err := parseSequence(entry.Value)
	// A sequence that went back means a restore from backup: what the node
	// believes to be stored no longer is.
	if err != nil || !entryAt(resp, 0).Exists() || stored.number < l.stored.number || stored.number > l.issued {
		return 0, unsure, errUnregistered
	}
	if stored == l.stored {
		return 0, unsure, nil
	}
	l.stored = stored
	return entry.Revision, unsure, nil
}

// brokenGuards returns those of the guards that do not hold now.
func (s *Store) brokenGuards(ctx context.Context, guards []guard) (map[guard]bool, error) {
	keys := make([]string, len(guards))
	for i, g := range guards {
		keys[i] = g.key
	}
	entries, err := s.get(ctx, keys...)
	broken := map[guard]bool{}
	for i, g := range guards {
		broken[g] = entries[i].Revision != g.revision
	}
	return broken, err
}
