package registry

import (
	"context"
	"encoding/json"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// LeaderKey names the session that leads.
const LeaderKey = "leader"

type leaderValue struct {
	Node string `json:"node"`
	// Permanent means that the key has no lease, and is free once Node is no longer
	// registered. It keeps out older builds, which campaign only for an absent key.
	Permanent bool `json:"permanent,omitempty"`
}

func (v leaderValue) encode() []byte {
	data, _ := json.Marshal(v) // A string and a boolean cannot fail.
	return data
}

func decodeLeader(e Entry) (v leaderValue, err error) {
	err = json.Unmarshal(e.Value, &v)
	return v, err
}

// Leader returns the ID of the session that a leader entry names, or "".
func Leader(leader Entry) string {
	value, _ := decodeLeader(leader)
	return value.Node
}

// Vacated reports whether the leader entry is a permanent one that no live node holds.
// A corrupt entry would never go away either, and counts as one.
func Vacated(leader Entry, alive func(node string) bool) bool {
	value, err := decodeLeader(leader)
	return leader.Exists() && (err != nil || value.Permanent && !alive(value.Node))
}

func putPermanentLeader(node string) Op { return Put(LeaderKey, leaderValue{node, true}.encode()) }

// Campaign takes the leader key if it is absent. A read or a watch of the key tells who won.
func (s *Session) Campaign(ctx context.Context) error {
	_, err := s.Apply(ctx, Change{If: []Condition{Absent(LeaderKey)}, Then: []Op{PutLeased(LeaderKey, leaderValue{Node: s.id}.encode())}})
	return err
}

// TakeOver is Campaign for an entry that is Vacated, under any further conditions.
func (s *Session) TakeOver(ctx context.Context, leader Entry, conditions ...Condition) error {
	_, err := s.Apply(ctx, Change{
		If:   append(slices.Clip(conditions), At(LeaderKey, leader.Revision), Absent(s.registration(Leader(leader)))),
		Then: []Op{putPermanentLeader(s.id)},
	})
	return err
}

// LeadIfEmpty takes the leader key from any holder, and makes it permanent. It does that
// atomically with a change, whose conditions must keep it from landing twice, and only if
// a directory is empty.
func (s *Session) LeadIfEmpty(ctx context.Context, dir string, with Change) error {
	prefix := s.conn.prefix
	with.Then = append(slices.Clip(with.Then), putPermanentLeader(s.id))
	compares, ops := with.etcd(prefix, clientv3.NoLease)
	_, err := s.conn.txn(ctx, writing, append(compares,
		clientv3.Compare(clientv3.CreateRevision(prefix+dir), "=", 0).WithPrefix(),
		clientv3.Compare(clientv3.CreateRevision(prefix+s.registration(s.id)), ">", 0)), ops...)
	return err
}

// Term is one session's time as the leader. All its writes compare the leader key,
// so a former leader changes nothing.
type Term struct {
	session   *Session
	revision  int64
	permanent bool
}

// Term returns the session's term if the leader entry is its own, or else nil.
func (s *Session) Term(leader Entry) *Term {
	value, err := decodeLeader(leader)
	if err != nil || value.Node != s.id {
		return nil
	}
	return &Term{s, leader.Revision, value.Permanent}
}

// ApplyEach is Session.ApplyEach for as long as the term lasts.
func (t *Term) ApplyEach(ctx context.Context, changes []Change) (Results, error) {
	return t.session.ApplyEach(ctx, 0, len(changes), func(i int) Change {
		c := changes[i]
		c.If = append(slices.Clip(c.If), At(LeaderKey, t.revision))
		return c
	})
}

// PutOnce stores a value if the term lasts. It makes one try, outside the lanes, so it never
// waits behind other writes. After an error the value may still have been stored.
func (t *Term) PutOnce(ctx context.Context, key string, value []byte) error {
	c := t.session.conn
	_, err := c.client.Txn(ctx).If(At(LeaderKey, t.revision).etcd(c.prefix)).Then(Put(key, value).etcd(c.prefix, clientv3.NoLease)).Commit()
	return err
}

// Resign frees the leader key, atomically with any last operations. It reports false if the term had ended.
func (t *Term) Resign(ctx context.Context, last ...Op) (bool, error) {
	free := Delete(LeaderKey)
	if t.permanent {
		free = putPermanentLeader("")
	}
	results, err := t.ApplyEach(ctx, []Change{{Then: append(slices.Clip(last), free)}})
	return err == nil && results.Revisions[0] != 0, err
}
