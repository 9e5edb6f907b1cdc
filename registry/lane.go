package registry

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// lanes is how many transactions a session may have in flight.
const lanes = 12

// ErrUnregistered ends a session whose registration or sequence keys are not as it left them.
var ErrUnregistered = errors.New("the session's registration is gone")

// lane sends batches one after another. Each requires the session's registration, and compares
// and replaces the lane's sequence key. So of all copies of a batch that were sent, at most one
// lands, and none lands after the lane has moved on.
type lane struct {
	session *Session
	// key is the sequence key as etcd names it, and keyCost what each write of it costs.
	key     string
	keyCost Bytes
	// registered requires the registration. If a compare fails, readBack reads that and the sequence key.
	registered clientv3.Cmp
	readBack   []clientv3.Op

	// stored is the sequence key's value, and issued the last number given to a batch.
	stored sequence
	issued int

	// writes have been taken from the queue and are not done. The batch holds the first
	// of them, and cost is the sum over those.
	writes []Prepared
	batch  *batch
	cost   Cost
}

func (s *Session) newLane(number int) *lane {
	prefix, key := s.conn.prefix, s.sequenceKey(number)
	registration := prefix + s.registration(s.id)
	if s.isClient() {
		registration = prefix + key
	}
	return &lane{
		session: s, key: prefix + key, batch: newBatch(prefix),
		keyCost:    s.hooks.Meter.Cost(&Change{Then: []Op{PutLeased(key, []byte(typicalSequence))}}).Bytes,
		registered: clientv3.Compare(clientv3.CreateRevision(registration), ">", 0),
		readBack:   []clientv3.Op{clientv3.OpGet(registration), clientv3.OpGet(prefix + key)},
	}
}

func (l *lane) run() {
	s := l.session
	for s.writes.take(s.ctx, len(l.writes), func(w Write) { l.writes = append(l.writes, Prepared{Write: w}) }) {
		if err := l.sendNext(); err != nil {
			s.end(err)
			return
		}
		s.writes.done()
	}
}

// sendNext sends as many of the lane's writes as fit one batch, and drops those that are done.
func (l *lane) sendNext() error {
	defer l.batch.reset()
	meter := l.session.hooks.Meter
	packed := l.pack(l.writes)
	var spent int64
	if l.cost.Paced > 0 {
		var allowed int
		allowed, spent = meter.Pace(l.writes[:packed], l.cost.Paced)
		if allowed < packed {
			l.writes = slices.Delete(l.writes, allowed, packed)
			l.batch.reset()
			packed = l.pack(l.writes[:allowed])
		}
	}
	before := l.stored.Added
	revision, again, err := l.commit(l.writes[:packed])
	meter.Finished(spent, l.stored.Added-before, revision)
	l.writes = slices.Delete(l.writes, again, packed)
	return err
}

// pack puts the first writes into the empty batch, and returns how many.
func (l *lane) pack(writes []Prepared) int {
	meter := l.session.hooks.Meter
	maxSent, maxReplaced := meter.BatchLimit()
	l.batch.limit, l.cost = l.session.refused.batchLimit(), Cost{}
	if maxSent > 0 {
		l.batch.limit.bytes = int(min(int64(l.batch.limit.bytes), maxSent))
	}
	for i := range writes {
		w := &writes[i]
		if !w.built {
			w.change, w.built = w.Write.Build(), true
			w.Cost = meter.Cost(&w.change)
		}
		sum := Cost{l.cost.plus(w.Cost.Bytes), l.cost.Paced + w.Cost.Paced}
		if i > 0 && maxReplaced > 0 && sum.Replaced > maxReplaced || !l.batch.add(&w.change) {
			return i
		}
		l.cost = sum
	}
	return len(writes)
}

// commit sends the batch, which holds these writes, and returns its revision or 0. A batch is all
// or nothing. So when a condition does not hold, commit refuses the writes that have it. It moves
// the others to the front, to be sent again, and returns how many those are.
func (l *lane) commit(writes []Prepared) (revision int64, again int, err error) {
	s := l.session
	if len(writes) == 0 {
		return 0, 0, nil
	}
	if s.refused.reachedBy(l.batch.size()) {
		return 0, l.refuseAsTooLarge(writes), nil
	}
	revision, err = l.land()
	if isTooLarge(err) && l.batch.bytes > 0 {
		s.refused.learn(l.batch.size(), err)
		return 0, l.refuseAsTooLarge(writes), nil
	}
	if err != nil {
		return 0, 0, err
	}
	if revision != 0 {
		for i := range writes {
			writes[i].Done(Result{Revision: revision})
		}
		return revision, 0, nil
	}

	failed, err := s.conn.failedConditions(s.ctx, l.batch.conditions)
	if err != nil {
		return 0, 0, err
	}
	for _, w := range writes {
		if i := slices.IndexFunc(w.change.If, func(c Condition) bool { return failed[c] }); i >= 0 {
			w.Done(Result{Failed: i})
		} else {
			writes[again] = w
			again++
		}
	}
	return 0, again, nil
}

// refuseAsTooLarge refuses a single write. Several are all sent again, in smaller batches.
func (l *lane) refuseAsTooLarge(writes []Prepared) (again int) {
	if len(writes) > 1 {
		return len(writes)
	}
	size := l.batch.size()
	l.session.hooks.TooLarge(&writes[0].change, size.bytes, size.ops)
	writes[0].Done(Result{TooLarge: true})
	return 0
}

// land returns the revision at which the batch landed, or 0 if it never will.
func (l *lane) land() (int64, error) {
	l.session.moving.RLock()
	defer l.session.moving.RUnlock()
	compares, ops := l.batch.etcd(l.session.lease())
	l.issued++
	number := l.issued
	revision, unsure, refusal := l.send(number, l.cost.Bytes, compares, ops)
	// Members can have different limits, so another may have taken what one found too large.
	if refusal != nil && !isTooLarge(refusal) || revision != 0 || !unsure {
		return revision, refusal
	}
	// A copy that timed out may still be on its way, and a condition that fails now may hold
	// by then, as when a former owner's lease expires. So move the sequence on with an empty
	// batch. If the copy got there first, the batch has landed after all.
	l.issued++
	revision, _, err := l.send(l.issued, Bytes{}, nil, nil)
	if err == nil && l.stored.number != number {
		return 0, refusal
	}
	return revision, err
}

// send repeats one transaction until etcd answers. It returns the revision at
// which the sequence moved, or 0 if it has not, and whether a try went unanswered.
func (l *lane) send(number int, cost Bytes, compares []clientv3.Cmp, ops []clientv3.Op) (revision int64, unsure bool, err error) {
	s := l.session
	next := sequence{number, l.stored.plus(cost).plus(l.keyCost)}
	compares = append(compares, l.registered, clientv3.Compare(clientv3.Value(l.key), "=", l.stored.String()))
	ops = append(ops, clientv3.OpPut(l.key, next.String(), clientv3.WithLease(s.lease())))

	var tries atomic.Int64
	resp, err := s.conn.retry(s.ctx, writing, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		tries.Add(1)
		return s.conn.client.Txn(ctx).If(compares...).Then(ops...).Else(l.readBack...).Commit()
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
	// A sequence that went back means a restore from a backup: what the node
	// believes to be stored no longer is.
	if err != nil || !entryAt(resp, 0).Exists() || stored.number < l.stored.number || stored.number > l.issued {
		return 0, unsure, ErrUnregistered
	}
	if stored == l.stored {
		return 0, unsure, nil
	}
	l.stored = stored
	return entry.Revision, unsure, nil
}

// failedConditions returns those of the conditions that do not hold now.
func (c *Conn) failedConditions(ctx context.Context, conditions []Condition) (map[Condition]bool, error) {
	keys := make([]string, len(conditions))
	for i, condition := range conditions {
		keys[i] = condition.Key
	}
	entries, err := c.GetAll(ctx, keys...)
	failed := map[Condition]bool{}
	for i, condition := range conditions {
		failed[condition] = entries[i].Revision != condition.Revision
	}
	return failed, err
}
