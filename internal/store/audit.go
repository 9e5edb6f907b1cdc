package store

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/jobstate"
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

const taskAuditDir = "audit-tasks/"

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
	return Edit{change{ops: []op{{put, key, encode(entry)}}}}
}

// TrimAudit removes the entries beyond the newest AuditKept from each part of the trail.
func (s *Store) TrimAudit(ctx context.Context) error {
	dirs := []string{s.prefix + auditDir}
	for _, action := range taskActions {
		dirs = append(dirs, s.prefix+auditDirOf(action))
	}
	counts := make([]clientv3.Op, len(dirs))
	for i, dir := range dirs {
		counts[i] = clientv3.OpGet(dir, clientv3.WithPrefix(), clientv3.WithCountOnly())
	}
	resp, err := s.txn(ctx, listing, counts...)
	for i := 0; err == nil && i < len(dirs); i++ {
		if n := int(resp.Responses[i].GetResponseRange().Count); n > AuditKept {
			err = s.trimAuditDir(ctx, dirs[i], n)
		}
	}
	return err
}

func (s *Store) trimAuditDir(ctx context.Context, dir string, n int) error {
	page, err := s.page(ctx, dir, clientv3.GetPrefixRangeEnd(dir), 0, n-AuditKept)
	// Another client may have trimmed meanwhile.
	if err != nil || page.Count <= AuditKept {
		return err
	}
	page.Kvs = page.Kvs[:min(len(page.Kvs), int(page.Count)-AuditKept)]
	_, err = s.txn(ctx, writing, clientv3.OpDelete(dir, clientv3.WithRange(after(page))))
	return err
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
