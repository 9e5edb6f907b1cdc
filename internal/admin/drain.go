package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/inspect"
	"github.com/rota/rota/internal/store"
)

// Each drain or undrain also forgets up to maxForgotten nodes that are not running, and were
// drained more than forgetDrainedAfter ago.
const (
	forgetDrainedAfter = 30 * 24 * time.Hour
	maxForgotten       = 16
)

// SetDrained drains the nodes with an ID, or undrains them.
func (w Writer) SetDrained(ctx context.Context, nodeID string, drain bool) error {
	return w.Call(ctx, func(ctx context.Context) error {
		nodes, err := w.LoadNodes(ctx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(nodes, func(n inspect.NodeStatus) bool { return n.ID == nodeID }) {
			return fmt.Errorf("node %q: %w", nodeID, errkind.ErrNotFound)
		}
		drained, err := w.Store.Maintenances(ctx)
		if err != nil {
			return err
		}
		now, err := w.Clock.Ask(ctx)
		if err != nil {
			return err
		}
		action, edit := "undrain", store.PutMaintenance(nodeID, nil)
		if drain {
			action, edit = "drain", store.PutMaintenance(nodeID, &store.Maintenance{Since: now.Time})
		}
		forgotten := 0
		for _, n := range nodes {
			if n.Lease == "" && n.ID != nodeID && now.FromNodes && now.Sub(drained[n.ID].Since) > forgetDrainedAfter && forgotten < maxForgotten {
				edit = edit.And(store.PutMaintenance(n.ID, nil))
				forgotten++
			}
		}
		return w.applyAudited(ctx, edit, action, nodeID, "")
	})
}
