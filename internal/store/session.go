package store

import (
	"context"
	"time"

	"github.com/rota/rota/registry"
)

// SessionConfig sets up a Session. Its functions must not block.
type SessionConfig struct {
	TTL  time.Duration
	Node NodeInfo
	// Quota is that of an etcd which does not tell its own; 0 is the default.
	Quota int64
	// Working is asked before each keep-alive. While it says no, the lease runs down.
	Working func() bool
	// Lapsed is called when the guard stops holding.
	Lapsed func(*Session)
	// Standby registers the node as one that waits for a migration, where no leader looks.
	Standby bool
}

// Session is a node's registry.Session, with typed reads and writes.
type Session struct {
	*registry.Session
	*Records
	store    *Store
	refusals refusals
}

// Join takes a lease and registers under it, trying until ctx ends. It returns ErrFormat if
// the namespace is newer than this build. If it is older, only a standby can join, and any
// other node gets ErrNotMigrated.
func (s *Store) Join(ctx context.Context, config SessionConfig) (session *Session, _ error) {
	dir := nodesDir
	if config.Standby {
		dir = standbyDir
	}
	_, err := s.conn.Join(ctx, registry.SessionConfig{
		TTL: config.TTL, Dir: dir, Registration: config.Node.registration(), DropOnMove: clockSamplesDir,
		Precondition: s.formatPrecondition(config.Standby),
		Hooks: func(inner *registry.Session) registry.Hooks {
			opened := &Session{Session: inner, Records: NewRecords(inner), store: s}
			session = opened
			return registry.Hooks{
				Meter: newThrottle(opened, config.Quota), Working: config.Working,
				Lapsed: func() { config.Lapsed(opened) }, TooLarge: opened.reportTooLarge,
			}
		},
	})
	if err != nil {
		return nil, err
	}
	return session, nil
}

// apply makes a write that has no condition, and waits for it.
func (s *Session) apply(ctx context.Context, op registry.Op) error {
	_, err := s.Apply(ctx, edit(op).change)
	return err
}

// Leader returns the ID of the node that leads, or "". In a migrated namespace that
// node may have just gone.
func (s *Store) Leader(ctx context.Context) (string, error) {
	entry, err := s.conn.Get(ctx, registry.LeaderKey)
	return registry.Leader(entry), err
}

// Vacated is registry.Vacated.
func Vacated(leader Entry, alive func(node string) bool) bool { return registry.Vacated(leader, alive) }

// Term is one session's time as the leader. A former leader's edits are refused.
type Term struct {
	term    *registry.Term
	session *Session
}

// Term returns the session's term if the leader entry is its own, or else nil.
func (s *Session) Term(leader Entry) *Term {
	if term := s.Session.Term(leader); term != nil {
		return &Term{term, s}
	}
	return nil
}

// Resign frees the leader key.
func (t *Term) Resign(ctx context.Context) error {
	_, err := t.term.Resign(ctx)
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
	changes := make([]registry.Change, len(edits))
	for i := range edits {
		changes[i] = edits[i].change
	}
	results, err := t.term.ApplyEach(ctx, changes)
	return results.Revisions, results.AnyTooLarge(), err
}
