package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/registry"
)

const (
	// Format is the version of what this build stores.
	Format = 2
	// oldestFormat is the oldest version that this build can migrate.
	oldestFormat = 1
)

// ErrFormat means that the namespace holds data that this build must not touch.
var ErrFormat = errkind.Mark(errkind.ErrCorrupt, errors.New("unsupported storage format"))

// ErrNotMigrated means that the namespace is still in an older format, or is being migrated.
var ErrNotMigrated = errors.New("the namespace has not been migrated yet")

// StoredFormat is the value of the format key.
type StoredFormat struct {
	Version int `json:"version"`
	// MigratingFrom is the former version, until all of its data has been converted.
	// Version changes first, because that is what keeps older builds out.
	MigratingFrom int `json:"migratingFrom,omitempty"`
	// Migrated is when that ended. It is kept until the sessions of old clients have been ended.
	Migrated time.Time `json:"migrated,omitzero"`

	// revision is 0 for an unused namespace.
	revision int64
}

// Current reports whether this build's nodes may work in the namespace.
func (f StoredFormat) Current() bool { return f.Version == Format && f.MigratingFrom == 0 }

// ReadFormat returns the namespace's format, or ErrFormat if this build can neither use
// nor migrate it. An unused namespace is in the current format.
func (s *Store) ReadFormat(ctx context.Context) (StoredFormat, error) {
	entry, err := s.conn.Get(ctx, formatKey)
	if err != nil {
		return StoredFormat{}, err
	}
	return s.decodeFormat(entry)
}

func (s *Store) decodeFormat(e Entry) (StoredFormat, error) {
	if !e.Exists() {
		return StoredFormat{Version: Format}, nil
	}
	stored := StoredFormat{revision: e.Revision}
	if err := json.Unmarshal(e.Value, &stored); err != nil {
		return stored, fmt.Errorf("%w: %s%s: %w", ErrFormat, s.conn.Prefix(), formatKey, err)
	}
	if stored.Version < oldestFormat || stored.Version > Format {
		return stored, fmt.Errorf("%w: %s is in format %d and this build knows format %d; upgrade Rota",
			ErrFormat, s.conn.Prefix(), stored.Version, Format)
	}
	return stored, nil
}

// formatPrecondition lets a session register only while the format is one that it has read and
// can work in. The first session of a namespace stores the format.
func (s *Store) formatPrecondition(allowOlder bool) func(context.Context) (registry.Change, error) {
	return func(ctx context.Context) (registry.Change, error) {
		format, err := s.ReadFormat(ctx)
		if err == nil && !format.Current() && !allowOlder {
			err = ErrNotMigrated
		}
		e := edit().ifAt(formatKey, format.revision)
		if format.revision == 0 {
			e = e.And(edit(put(formatKey, format)))
		}
		return e.change, err
	}
}

// BeginMigration makes a standby the one that migrates. It returns nil if the format is
// current, if an old node is still registered, or if another live standby is migrating.
//
// One transaction checks that no node is registered, raises the version and takes the leader
// key. An old node reads the version some time before it registers, so one may still register
// afterwards. It cannot lead, as the leader key is permanent from here on, and no new leader
// gives it work.
func (s *Session) BeginMigration(ctx context.Context) (*Term, error) {
	entries, err := s.store.conn.GetAll(ctx, formatKey, registry.LeaderKey)
	if err != nil {
		return nil, err
	}
	format, err := s.store.decodeFormat(entries[0])
	switch leader := entries[1]; {
	case err != nil || format.Current():
		return nil, err
	case format.Version < Format:
		raise := edit(put(formatKey, StoredFormat{Version: Format, MigratingFrom: format.Version}))
		err = s.LeadIfEmpty(ctx, nodesDir, raise.ifAt(formatKey, format.revision).change)
	case s.Term(leader) == nil:
		err = s.TakeOver(ctx, leader, registry.At(formatKey, format.revision))
	}
	if err != nil {
		return nil, err
	}
	leader, err := s.store.conn.Get(ctx, registry.LeaderKey)
	return s.Term(leader), err
}

// FinishMigration lets nodes join, and ends the term. It reports false if the term had ended.
func (t *Term) FinishMigration(ctx context.Context, now time.Time) (bool, error) {
	return t.term.Resign(ctx, put(formatKey, StoredFormat{Version: Format, Migrated: now}))
}

// ForgetMigration stores that nothing of the last migration is left to do.
func ForgetMigration() Edit { return edit(put(formatKey, StoredFormat{Version: Format})) }

// Outdated reports whether a registration is that of a build with an older format.
func Outdated(registration Entry) bool {
	info, err := decode[NodeInfo]("", registration)
	return err == nil && info.Format < Format
}

// Evict removes an outdated node's registration. That node then reads the format
// again, and stops with an error.
func (s *Session) Evict(ctx context.Context, node string) error {
	return s.apply(ctx, registry.Delete(NodeKey(node)))
}

// CreateQueue lets a standby store a declared queue, as the leader would, unless the name is taken.
func (s *Session) CreateQueue(ctx context.Context, name string, spec json.RawMessage, now time.Time) error {
	_, err := s.Apply(ctx, CreateJob(name, spec, jobstate.NewTimeline(false, now)).change)
	return err
}
