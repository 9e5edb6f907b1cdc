package store

import (
	"context"
	"slices"
)

type leaderValue struct {
	Node string `json:"node"`
	// Permanent means that the key has no lease, and is free once Node is no longer
	// registered. A migration makes it so, as old nodes campaign only for an absent key.
	Permanent bool `json:"permanent,omitempty"`
}

func permanentLeader(node string) op {
	return op{put, leaderKey, encode(leaderValue{Node: node, Permanent: true})}
}

// Vacated reports whether the leader entry is a permanent one that no live node holds.
// An entry that cannot be read would never go away either, and counts as one.
func Vacated(leader Entry, alive func(node string) bool) bool {
	value, err := decode[leaderValue](leaderKey, leader)
	return leader.Exists() && (err != nil || value.Permanent && !alive(value.Node))
}

// TakeOver is Campaign for an entry that is Vacated.
func (s *Session) TakeOver(ctx context.Context, leader Entry) error { return s.takeLeader(ctx, leader) }

func (s *Session) takeLeader(ctx context.Context, leader Entry, guards ...guard) error {
	value, _ := decode[leaderValue](leaderKey, leader)
	_, err := s.apply(ctx, change{
		guards: append(guards, guard{leaderKey, leader.Revision}, guard{key: s.registration(value.Node)}),
		ops:    []op{permanentLeader(s.id)},
	})
	return err
}

// Campaign takes the leader key if it is free. The cache tells who won.
func (s *Session) Campaign(ctx context.Context) error {
	_, err := s.apply(ctx, change{
		guards: []guard{{key: leaderKey}},
		ops:    []op{{putLeased, leaderKey, encode(leaderValue{Node: s.id})}},
	})
	return err
}

// Term is one session's hold on the leader key. All its writes compare that key,
// so a former leader changes nothing.
type Term struct {
	session   *Session
	revision  int64
	permanent bool
}

// Term returns the session's term if the leader entry is its own, or else nil.
func (s *Session) Term(leader Entry) *Term {
	value, err := decode[leaderValue](leaderKey, leader)
	if err != nil || value.Node != s.id {
		return nil
	}
	return &Term{s, leader.Revision, value.Permanent}
}

// Resign frees the leader key.
func (t *Term) Resign(ctx context.Context) error {
	free := op{kind: remove, key: leaderKey}
	if t.permanent {
		free = permanentLeader("")
	}
	_, err := t.Apply(ctx, []Edit{{change{ops: []op{free}}}})
	return err
}

// Apply makes the edits, each by itself. It returns the revision of each, or 0
// where it was refused.
func (t *Term) Apply(ctx context.Context, edits []Edit) ([]int64, error) {
	revisions, _, err := t.TryApply(ctx, edits)
	return revisions, err
}

// TryApply is Apply for a caller that would repeat a refused edit. It also reports
// whether one was too large, which no repeat can change.
func (t *Term) TryApply(ctx context.Context, edits []Edit) (revisions []int64, tooLarge bool, _ error) {
	changes := make([]change, len(edits))
	for i, e := range edits {
		changes[i] = change{guards: append(slices.Clip(e.guards), guard{leaderKey, t.revision}), ops: e.ops, former: e.former}
	}
	p := t.session.submit(0, len(changes), func(i int) change { return changes[i] })
	if err := t.session.wait(ctx, p.done); err != nil {
		return nil, false, err
	}
	return p.revisions, slices.Contains(p.tooLarge, true), nil
}
