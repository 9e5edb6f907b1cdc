package rota

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rota/rota/internal/store"
)

// AuditEntry is one action of an operator.
type AuditEntry struct {
	At time.Time `json:"at"`
	// Actor is what the caller said of itself; etcd does not vouch for it.
	Actor  string `json:"actor"`
	Action string `json:"action"`
	// Target is a job, a queue or a node.
	Target string `json:"target"`
	Detail string `json:"detail,omitempty"`
}

// Audit reads the last 1,000 actions, newest first.
func (c *Client) Audit(ctx context.Context) (trail []AuditEntry, err error) {
	err = c.call(ctx, func(ctx context.Context) error {
		stored, err := c.store.Audit(ctx)
		for _, entry := range slices.Backward(stored) {
			trail = append(trail, AuditEntry(entry))
		}
		return err
	})
	return trail, err
}

type actorKey struct{}

// WithActor names, for the audit trail, who acts through this context. The default
// is the process's user and host. Submitting and cancelling tasks is a service's
// daily work, and is audited only under an actor.
func WithActor(ctx context.Context, actor string) context.Context {
	return context.WithValue(ctx, actorKey{}, cmp.Or(actor, thisUser()))
}

var thisUser = sync.OnceValue(func() string {
	name := strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // Only a label.
	return name + "@" + host
})

// act makes an operator's edit together with its entry in the audit trail.
func (c *Client) act(ctx context.Context, edit store.Edit, action, target, detail string) error {
	if !format1Actions[action] {
		if err := c.requireMigrated(ctx, action); err != nil {
			return err
		}
	}
	now, err := c.clock.Recent(ctx)
	if err != nil {
		return err
	}
	actor, _ := ctx.Value(actorKey{}).(string)
	entry := store.AuditEntry{
		At: now.Time, Actor: fmt.Sprintf("%.256s", cmp.Or(actor, thisUser())), Action: action, Target: target, Detail: fmt.Sprintf("%.1000s", detail),
	}
	if err := landed(c.guest.Apply(ctx, edit.And(store.PutAudit(entry)))); err != nil {
		return err
	}
	_ = c.store.TrimAudit(ctx) // The action has been made, and the next one trims again.
	return nil
}

// noteTask audits a change of a task, and of so many more. That change has been
// made, so a failure here must not look like its own.
func (c *Client) noteTask(ctx context.Context, action, queue, id string, more int) {
	if more > 0 {
		id = fmt.Sprintf("%s and %d more", id, more)
	}
	_ = c.act(ctx, store.Edit{}, action, queue, id)
}
