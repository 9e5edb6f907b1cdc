package rota

import (
	"context"
	"fmt"

	"github.com/rota/rota/registry"
)

// ErrNotMigrated means that an action must wait until the last node of an older storage
// format has stopped, because those nodes would misread it.
var ErrNotMigrated = registry.ErrNotMigrated

// format1Actions are the audited actions that nodes of format 1 carry out correctly.
// Any other is refused until the migration has ended.
var format1Actions = map[string]bool{
	"pause": true, "resume": true, "resume and catch up": true, "drain": true, "undrain": true,
	"trigger": true, "kill": true, "unpark": true, "reset": true,
	"put task": true, "cancel task": true, "reschedule task": true, "delete task": true, "retry task": true,
}

// migrated reports whether the namespace is in this build's format. It reads etcd until that is so.
func (c *Client) migrated(ctx context.Context) (bool, error) {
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

// requireMigrated refuses what old nodes would misread, while there may be any.
func (c *Client) requireMigrated(ctx context.Context, what string) error {
	migrated, err := c.migrated(ctx)
	if err != nil || migrated {
		return err
	}
	return fmt.Errorf("%w: %s needs storage format %d, which begins when a node of this release is running and all older nodes have stopped",
		ErrNotMigrated, what, registry.Format)
}
