package rota

import (
	"context"
	"time"

	"github.com/rota/rota/internal/status"
)

// OpenRange is consecutive open windows of one shard or recurring task. A window is open
// once its run has failed, been lost or been given up, until a run that covers all of it
// succeeds or an operator dismisses it. Its fields are those of [status.OpenRange].
type OpenRange = status.OpenRange

// WindowFilter picks open windows. The zero value picks all.
type WindowFilter struct {
	// Shards are numbered as they were when the runs failed. A queue refuses them.
	Shards []int `json:"shards,omitempty"`
	// TaskID picks one recurring task of a queue.
	TaskID string `json:"taskID,omitempty"`
	// From and To bound ScheduledAt, inclusively.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// OpenWindows lists the open windows of a job or a queue, oldest first.
func (c *Client) OpenWindows(ctx context.Context, name string, filter WindowFilter) ([]OpenRange, error) {
	return c.read.OpenWindows(ctx, name, status.WindowFilter(filter))
}

// Dismissal says which open windows need no run. The zero value is all of them.
type Dismissal struct {
	WindowFilter
	// Reason goes into the audit trail.
	Reason string `json:"reason,omitempty"`
}

// Dismiss closes open windows without running them, and returns their number. A window that
// opens during the call stays open. It returns ErrNotFound if none is open, and ErrBusy if
// any of them has a rerun waiting.
func (c *Client) Dismiss(ctx context.Context, name string, dismissal Dismissal) (dismissed int, err error) {
	return c.write.Dismiss(ctx, name, status.WindowFilter(dismissal.WindowFilter), dismissal.Reason)
}
