package rota

import (
	"context"
	"fmt"

	"github.com/rota/rota/internal/migrate"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

// ErrNotMigrated means that an action must wait until the last node of an older storage
// format has stopped, because those nodes would misread it.
var ErrNotMigrated = store.ErrNotMigrated

// format1Actions are the audited actions that nodes of format 1 carry out correctly.
// Any other is refused until the migration has ended.
var format1Actions = map[string]bool{
	"pause": true, "resume": true, "resume and catch up": true, "drain": true, "undrain": true,
	"trigger": true, "kill": true, "unpark": true, "reset": true,
	"cancel trigger": true, "cancel rerun": true, "cancel backfill": true,
	store.PutTaskAction: true, store.CancelTaskAction: true, store.RescheduleTaskAction: true,
	store.DeleteTaskAction: true, store.RetryTaskAction: true,
}

// migrated reports whether the namespace is in this build's format. It reads etcd until that is so.
func (c *connection) migrated(ctx context.Context) (bool, error) {
	if c.current.Load() {
		return true, nil
	}
	format, err := c.store.ReadFormat(ctx)
	if err != nil {
		return false, err
	}
	if format.Current() {
		c.current.Store(true)
	}
	return format.Current(), nil
}

// withFormat1Windows returns a store that works open windows out from history until the
// migration has stored them. Otherwise a job that has failed would read as ok.
func (c *connection) withFormat1Windows(s *store.Store) *store.Store {
	return s.WithWindows(func(ctx context.Context, job string, each func(store.StoredWindows)) error {
		switch migrated, err := c.migrated(ctx); {
		case err != nil:
			return err
		case migrated:
			return s.Windows(ctx, job, each)
		default:
			return migrate.PreviewWindows(ctx, s, job, each)
		}
	})
}

// requireMigrated refuses what old nodes would misread, while there may be any.
func (c *Client) requireMigrated(ctx context.Context, what string) error {
	migrated, err := c.migrated(ctx)
	if err != nil || migrated {
		return err
	}
	return fmt.Errorf("%w: %s needs storage format %d, which begins when a node of this release is running and all older nodes have stopped",
		ErrNotMigrated, what, store.Format)
}

// checkTaskFormat refuses a task with a field that old nodes would drop.
func (c *Client) checkTaskFormat(ctx context.Context, task *task.Record) error {
	if task == nil || task.NextAt.IsZero() {
		return nil
	}
	return c.requireMigrated(ctx, "setting a recurring task's next time while it runs")
}

// checkMigration is Doctor's account of an upgrade that has not ended.
func (c *Client) checkMigration(ctx context.Context, nodes map[string]store.NodeInfo) ([]Check, error) {
	migrated, err := c.migrated(ctx)
	if err != nil || migrated {
		return nil, err
	}
	standbys, err := c.store.Standbys(ctx)
	text := fmt.Sprintf("the namespace has not been migrated to storage format %d; older nodes running: %d; new nodes waiting as standbys: %d",
		store.Format, len(nodes), len(standbys))
	advice := "Finish the deploy. New nodes take no work, and some actions are refused, until the last older node has stopped."
	return []Check{{Name: "format", Level: LevelWarning, Text: text, Advice: advice}}, err
}
