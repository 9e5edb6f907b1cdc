package store

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/flow"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/registry"
)

// ReceiptID names a run. It is comparable, as its time is in UTC.
type ReceiptID struct {
	Job   string
	Fire  time.Time
	Shard int
	// Request is that of a rerun or a backfill, whose receipt replaces no other.
	Request int64
}

func (id ReceiptID) key() string {
	if id.Request == 0 {
		return flowDir + id.path()
	}
	return flowDir + id.path() + "/" + strconv.FormatInt(id.Request, 10)
}

// splitReceipt reads a receipt's key below flowDir.
func splitReceipt(key string) (ReceiptID, bool) {
	id, request, ok := splitRun(key)
	id.Request, _ = strconv.ParseInt(request, 10, 64) // It is 0 if there is none.
	return id, ok
}

// FirePrefix starts the IDs of all sub-tasks of a scheduled time, and its keys in each directory.
func FirePrefix(job string, fire time.Time) string {
	return jobDir("", job) + fire.UTC().Format(jobstate.FineTime) + "/"
}

// path starts, with a slash after it, the IDs of the run's sub-tasks.
func (id ReceiptID) path() string { return FirePrefix(id.Job, id.Fire) + strconv.Itoa(id.Shard) }

// SubTaskID returns the whole ID of one of the run's sub-tasks.
func (id ReceiptID) SubTaskID(task string) string { return id.path() + "/" + task }

// splitRun splits a path or a SubTaskID.
func splitRun(key string) (id ReceiptID, task string, ok bool) {
	name, rest, _ := strings.Cut(key, "/")
	stamp, rest, _ := strings.Cut(rest, "/")
	digits, task, _ := strings.Cut(rest, "/")
	fire, timeErr := time.Parse(jobstate.FineTime, stamp)
	shard, err := strconv.Atoi(digits)
	return ReceiptID{Job: names.Unescape(name), Fire: fire, Shard: shard}, task, timeErr == nil && err == nil
}

func receiptOps(job string, r *scheduler.Receipt) (ops []registry.Op) {
	id := ReceiptID{job, r.Fire, r.Shard, r.Request}
	if !r.Unwanted {
		ops = append(ops, put(id.key(), r))
	}
	// A failed run keeps the markers of its sub-tasks, so that its rerun submits only what is missing.
	if len(r.Queues) == 0 || r.Failed {
		return ops
	}
	if r.Unwanted {
		return append(ops, registry.DeleteDir(fannedDir+id.path()+"/"), registry.DeleteDir(resultsDir+id.path()+"."))
	}
	// Only an attempt in format 1 left markers there. The others stay with the receipt.
	if r.Repeat != "" {
		ops = append(ops, registry.DeleteDir(fannedDir+id.path()+"/"))
	}
	return ops
}

// decodeReceipt reports false for a receipt that is absent or corrupt.
func decodeReceipt(id ReceiptID, e Entry) (_ scheduler.Receipt, ok bool) {
	r, err := decode[scheduler.Receipt]("", e)
	r.Fire, r.Shard, r.Request = id.Fire, id.Shard, id.Request
	return r, err == nil && validShard(r.Shards-1) && validShard(r.Shard)
}

// UpdateReceipts adds a stored receipt to the receipts, or removes it. A corrupt receipt
// counts as absent, so its follow-ups wait until the shard is run again.
func UpdateReceipts(receipts *flow.Receipts, id ReceiptID, e Entry, now time.Time) {
	if r, ok := decodeReceipt(id, e); ok {
		receipts.Put(r, e.Revision, len(e.Value)+flow.ReceiptOverhead, now)
	} else {
		receipts.Remove(id.Fire, id.Shard, id.Request)
	}
}

// spanRange returns a job's keys for the scheduled times from the start of a span to its end.
func spanRange(dir, job string, span flow.Span) registry.Range {
	return registry.Range{From: dir + FirePrefix(job, span.Since), To: dir + FirePrefix(job, span.At) + "~"}
}

// LastReceipt returns what flow.Receipts.Revision does once those are up to date.
func (s *Store) LastReceipt(ctx context.Context, job string, span flow.Span) (int64, error) {
	return s.conn.LastRevision(ctx, spanRange(flowDir, job, span))
}

// LastSuccess returns the revision of a run's newest receipt of a success, or 0.
func (s *Store) LastSuccess(ctx context.Context, run ReceiptID) (revision int64, _ error) {
	key := flowDir + run.path()
	err := s.conn.Scan(ctx, registry.Range{From: key, To: key + "0"}, func(key string, e Entry) {
		if r, err := decode[scheduler.Receipt](key, e); err == nil && !r.Failed {
			revision = max(revision, e.Revision)
		}
	})
	return revision, err
}

// RemoveFire removes a scheduled time's receipts and results, if the job is as it was read.
// Runs in progress keep the markers of their sub-tasks.
func RemoveFire(name string, of Entry, fire *flow.Fire) []Edit {
	removal := func(dirs ...string) Edit {
		e := IfJob(name, of)
		for _, dir := range dirs {
			e.change.Then = append(e.change.Then, registry.DeleteDir(dir))
		}
		return e
	}
	prefix := FirePrefix(name, fire.At)
	if fire.AllRan() {
		return []Edit{removal(flowDir+prefix, resultsDir+prefix)}
	}
	// The receipts go first, so that no reader mistakes the remaining results for all of them.
	dirs := []string{flowDir + prefix}
	for _, shard := range fire.FannedOut() {
		dirs = append(dirs, resultsDir+prefix+strconv.Itoa(shard)+".", resultsDir+prefix+strconv.Itoa(shard)+"/")
	}
	var edits []Edit
	for dirs := range slices.Chunk(dirs, registry.MaxOps/2) {
		edits = append(edits, removal(dirs...))
	}
	return edits
}
