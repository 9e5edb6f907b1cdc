// Package migrate converts what an older storage format left in etcd.
//
// No node works while it does: old nodes have gone and new ones wait as standbys.
// Clients may still write, so every edit must be conditional on what it was made from.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/store"
)

// steps turn format 1 into format 2, in this order. Add new ones here.
//
// After a crash another node runs all steps again, so a step must be safe to repeat
// from any point. It must pass over corrupt values: while it fails, no node works.
var steps = []step{
	{"remove the windows of deleted jobs", removeWindowsOfDeletedJobs},
	{"open the windows of failed runs", openFailures},
	{"open the failures of recurring tasks", openTaskFailures},
}

type step struct {
	name string
	run  func(ctx context.Context, m *migration) error
}

// migration is what a step works with.
type migration struct {
	store *store.Store
	term  *store.Term
	// unsent edits wait to share transactions.
	unsent []store.Edit
}

// errRefused means that a client changed what an edit was made from, or that the term has ended.
var errRefused = errors.New("an edit was refused")

// add queues edits, each to be made by itself under the condition.
func (m *migration) add(ctx context.Context, condition store.Edit, edits ...store.Edit) error {
	const batch = 1024
	for _, edit := range edits {
		m.unsent = append(m.unsent, edit.And(condition))
	}
	if len(m.unsent) < batch {
		return nil
	}
	return m.flush(ctx)
}

// flush makes the queued edits.
func (m *migration) flush(ctx context.Context) error {
	revisions, tooLarge, err := m.term.TryApply(ctx, m.unsent)
	m.unsent = nil
	if tooLarge {
		return fmt.Errorf("%w; raise etcd's --max-request-bytes and restart the nodes", store.ErrTooLarge)
	}
	if err == nil && slices.Contains(revisions, 0) {
		return errRefused
	}
	return err
}

// run runs steps in order, and stores each one's edits before the next begins.
func (m *migration) run(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		err := step.run(ctx, m)
		if err == nil {
			err = m.flush(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}

// Migrate brings a namespace to the current format, if it is this standby's turn to do so.
// It reports whether it did. If not, the caller reads the format and tries again.
func Migrate(ctx context.Context, s *store.Store, standby *store.Session, now func() time.Time) (bool, error) {
	term, err := standby.BeginMigration(ctx)
	if err != nil || term == nil {
		return false, err
	}
	switch err := (&migration{store: s, term: term}).run(ctx, steps...); {
	case errors.Is(err, errRefused):
		return false, nil
	case err != nil:
		return false, err
	default:
		return term.FinishMigration(ctx, now())
	}
}
