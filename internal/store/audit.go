package store

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/registry"
)

// AuditKept is how many entries each part of the audit trail holds.
const AuditKept = 1000

// The actions on tasks. They come by the thousand, so each has a part of the trail to
// itself, where it cannot push other actions out.
const (
	PutTaskAction        = "put task"
	RescheduleTaskAction = "reschedule task"
	CancelTaskAction     = "cancel task"
	RetryTaskAction      = "retry task"
	DeleteTaskAction     = "delete task"
)

var taskActions = []string{PutTaskAction, RescheduleTaskAction, CancelTaskAction, RetryTaskAction, DeleteTaskAction}

// auditDirOf returns the part of the trail that holds an action.
func auditDirOf(action string) string {
	if slices.Contains(taskActions, action) {
		return taskAuditDir + strings.TrimSuffix(action, " task") + "/"
	}
	return auditDir
}

// AuditEntry is one action of an operator.
type AuditEntry struct {
	At     time.Time `json:"at"`
	Actor  string    `json:"actor"`
	Action string    `json:"action"`
	// Target is a job, a queue or a node.
	Target string `json:"target"`
	Detail string `json:"detail,omitempty"`
}

// PutAudit adds an entry. TrimAudit should follow.
func PutAudit(entry AuditEntry) Edit {
	key := auditDirOf(entry.Action) + entry.At.Format(jobstate.FineTime) + "-" + rand.Text()[:6]
	return edit(put(key, entry))
}

// TrimAudit removes the entries beyond the newest AuditKept from each part of the trail.
func (s *Store) TrimAudit(ctx context.Context) error {
	counts := []registry.Query{countOf(auditDir)}
	for _, action := range taskActions {
		counts = append(counts, countOf(auditDirOf(action)))
	}
	pages, err := s.conn.Query(ctx, counts...)
	for i := 0; err == nil && i < len(counts); i++ {
		if pages[i].Count > AuditKept {
			err = s.trimAuditPart(ctx, counts[i].Range, pages[i].Count-AuditKept)
		}
	}
	return err
}

func (s *Store) trimAuditPart(ctx context.Context, part registry.Range, surplus int) error {
	page, err := s.conn.Page(ctx, part, 0, surplus)
	// Another client may have trimmed meanwhile.
	if err != nil || page.Count <= AuditKept {
		return err
	}
	return s.conn.DeleteRange(ctx, part.From, page.After(min(page.Len(), page.Count-AuditKept)))
}

// Audit reads the trail, oldest first. It leaves corrupt entries out.
func (s *Store) Audit(ctx context.Context) (trail []AuditEntry, _ error) {
	for _, dir := range []string{auditDir, taskAuditDir} {
		err := s.scan(ctx, dir, func(key string, e Entry) {
			if entry, err := decode[AuditEntry](key, e); err == nil {
				trail = append(trail, entry)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(trail, func(a, b AuditEntry) int { return a.At.Compare(b.At) })
	return trail, nil
}
