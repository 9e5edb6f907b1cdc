// Package store converts what an older storage format left in etcd.
//
// No node works while it does: old nodes have gone and new ones wait as standbys.
// Clients may still write, so every edit must be guarded by what it was made from.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/registry"
)

// steps turn format 1 into format 2, in this order. Add new ones here.
//
// After a crash another node runs all steps again, so a step must be safe to repeat
// from any point. It must pass over corrupt values: while it fails, no node works.
var steps = []step{}

type step struct {
	name string
	run  func(ctx context.Context, m *migration) error
}

// migration is what a step works with.
type migration struct {
	store     *registry.Store
	namespace string
	now       time.Time
	term      *registry.Term
}

// errRefused means that a client changed what an edit was made from, or that another
// node has taken the migration over.
var errRefused = errors.New("an edit was refused")

// apply makes the edits, each by itself.
func (m *migration) apply(ctx context.Context, edits ...registry.Edit) error {
	revisions, err := m.term.Apply(ctx, edits)
	if err == nil && slices.Contains(revisions, 0) {
		return errRefused
	}
	return err
}

// Migrate brings a namespace to the current format, if it is this standby's turn to do so.
// It reports whether it did. If not, the caller reads the format and tries again.
func Migrate(ctx context.Context, store *registry.Store, standby *registry.Session, namespace string, now time.Time) (bool, error) {
	term, err := standby.BeginMigration(ctx)
	if err != nil || term == nil {
		return false, err
	}
	m := &migration{store: store, namespace: namespace, now: now, term: term}
	for _, step := range steps {
		if err := step.run(ctx, m); errors.Is(err, errRefused) {
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return term.FinishMigration(ctx)
}
