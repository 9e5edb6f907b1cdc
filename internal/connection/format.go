package connection

import (
	"context"
	"fmt"

	"github.com/rota/rota/internal/migrate"
	"github.com/rota/rota/internal/store"
)

// Ping reads the namespace's format, which needs a quorum.
func (c *Conn) Ping(ctx context.Context) error {
	return c.Call(ctx, func(ctx context.Context) error {
		_, err := c.Store.ReadFormat(ctx)
		return err
	})
}

// Migrated reports whether the namespace is in this build's format. It reads etcd until that is so.
func (c *Conn) Migrated(ctx context.Context) (bool, error) {
	if c.migrated.Load() {
		return true, nil
	}
	format, err := c.Store.ReadFormat(ctx)
	if err != nil {
		return false, err
	}
	c.formatKnown.Store(true)
	if format.Current() {
		c.migrated.Store(true)
	}
	return format.Current(), nil
}

// RequireMigrated refuses an action that old nodes would misread, while there may be any.
func (c *Conn) RequireMigrated(ctx context.Context, action string) error {
	migrated, err := c.Migrated(ctx)
	if err != nil || migrated {
		return err
	}
	return fmt.Errorf("%w: %s needs storage format %d, which begins when a node of this release is running and all older nodes have stopped",
		store.ErrNotMigrated, action, store.Format)
}

// withFormat1Windows returns a store that derives open windows from history until the
// migration has stored them. Otherwise a job that has failed would look ok.
func (c *Conn) withFormat1Windows(s *store.Store) *store.Store {
	return s.WithWindows(func(ctx context.Context, job string, each func(store.StoredWindows)) error {
		switch migrated, err := c.Migrated(ctx); {
		case err != nil:
			return err
		case migrated:
			return s.Windows(ctx, job, each)
		}
		return migrate.PreviewWindows(ctx, s, job, each)
	})
}
