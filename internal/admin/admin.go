// Package admin makes a Client's writes: operators' actions on jobs and nodes, and changes to tasks.
//
// Each write is a compare-and-swap on what was read, and starts over if that has changed. None
// needs a leader or a running node. An action is stored in one transaction with its audit entry.
// If it takes several transactions, the audit entry comes first, so that nothing is changed unseen.
// Stored times come from the nodes' clocks, and work that takes space must be admitted first.
//
// Each exported method is a whole operation, and is documented on rota.Client. Package rerun
// plans reruns and backfills.
package admin

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"sync"

	"github.com/rota/rota/internal/connection"
	"github.com/rota/rota/internal/inspect"
	"github.com/rota/rota/internal/store"
)

// Writer changes one namespace.
type Writer struct{ inspect.Reader }

type actorKey struct{}

// WithActor names who acts through a context. "" stands for the process's user.
func WithActor(ctx context.Context, actor string) context.Context {
	return context.WithValue(ctx, actorKey{}, cmp.Or(actor, thisUser()))
}

func hasActor(ctx context.Context) bool { return ctx.Value(actorKey{}) != nil }

var thisUser = sync.OnceValue(func() string {
	name := strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // It is only a label.
	return name + "@" + host
})

// format1Actions are the audited actions that nodes of format 1 carry out correctly.
// Any other is refused until the migration has ended.
var format1Actions = map[string]bool{
	"pause": true, "resume": true, "resume and catch up": true, "drain": true, "undrain": true,
	"trigger": true, "kill": true, "unpark": true, "reset": true,
	"cancel trigger": true, "cancel rerun": true, "cancel backfill": true,
	store.PutTaskAction: true, store.CancelTaskAction: true, store.RescheduleTaskAction: true,
	store.DeleteTaskAction: true, store.RetryTaskAction: true,
}

// applyAudited makes an edit, which may be empty, together with its entry in the audit trail.
func (w Writer) applyAudited(ctx context.Context, edit store.Edit, action, target, detail string) error {
	if !format1Actions[action] {
		if err := w.RequireMigrated(ctx, action); err != nil {
			return err
		}
	}
	now, err := w.Clock.Recent(ctx)
	if err != nil {
		return err
	}
	actor, _ := ctx.Value(actorKey{}).(string)
	entry := store.AuditEntry{
		At: now.Time, Actor: fmt.Sprintf("%.256s", cmp.Or(actor, thisUser())), Action: action, Target: target, Detail: fmt.Sprintf("%.1000s", detail),
	}
	if err := connection.CheckApplied(w.Session.Apply(ctx, edit.And(store.PutAudit(entry)))); err != nil {
		return err
	}
	_ = w.Store.TrimAudit(ctx) // The action has been made, and the next one trims again.
	return nil
}
