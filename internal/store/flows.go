package store

import (
	"bytes"
	"context"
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

// FirePrefix starts the IDs of all sub-tasks of a fire, and its keys in each directory.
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

// MayFlow reports whether a job may follow or be followed. Most do neither, and are
// not worth decoding to learn that.
func MayFlow(e Entry) bool {
	return bytes.Contains(e.Value, []byte(`"after":`)) || IsFollowed(e)
}

// IsFollowed reports whether a job is marked as followed, without decoding it.
func IsFollowed(e Entry) bool { return bytes.Contains(e.Value, []byte(`"followed":true`)) }

const stateName = "state"

func stateKey(job string) string { return jobDir(flowDir, job) + stateName }

func receiptOps(job string, r *scheduler.Receipt) (ops []registry.Op) {
	id := ReceiptID{job, r.Fire, r.Shard, r.Request}
	if !r.Unwanted {
		ops = append(ops, put(id.key(), r))
	}
	// A failed run keeps its marks, so that its rerun submits only what is missing.
	if len(r.Queues) == 0 || r.Failed {
		return ops
	}
	if r.Unwanted {
		return append(ops, registry.DeleteDir(fannedDir+id.path()+"/"), registry.DeleteDir(resultsDir+id.path()+"."))
	}
	// Only an attempt in format 1 left marks there. The others stay with the receipt.
	if r.Repeat != "" {
		ops = append(ops, registry.DeleteDir(fannedDir+id.path()+"/"))
	}
	return ops
}

// StoredState is a follow-up's state as read.
type StoredState struct {
	flow.State
	// Revision is 0 if there is none.
	Revision int64
}

// DecodeState reads a follow-up's state. A corrupt one has no After, so the leader
// begins it anew.
func DecodeState(e Entry) StoredState {
	state, err := decode[flow.State]("", e)
	if err != nil {
		state = flow.State{}
	}
	return StoredState{state, e.Revision}
}

// PutState replaces the state that was stored at a revision; nil removes it.
func PutState(name string, of Entry, revision int64, state *flow.State) Edit {
	return edit(putOrDelete(stateKey(name), state, state != nil)).ifAt(JobKey(name), of.Revision).ifAt(stateKey(name), revision)
}

// Flow reads a job's receipts and, if it is a follow-up, its state.
func (s *Store) Flow(ctx context.Context, name string) (*flow.Ledger, StoredState, error) {
	var update collector
	err := s.scan(ctx, jobDir(flowDir, name), update.Changed)
	ledger, now := &flow.Ledger{}, time.Now()
	for id, e := range update.Receipts {
		File(ledger, id, e, now)
	}
	return ledger, DecodeState(update.States[name]), err
}

// Upstreams reads the receipts of a follow-up's upstreams.
func (s *Store) Upstreams(ctx context.Context, after []string) ([]flow.Upstream, error) {
	upstreams := make([]flow.Upstream, len(after))
	for i, name := range after {
		ledger, state, err := s.Flow(ctx, name)
		if err != nil {
			return nil, err
		}
		upstreams[i] = flow.Upstream{Name: name, Ledger: ledger}
		if len(state.After) > 0 {
			upstreams[i].State = &state.State
		}
	}
	return upstreams, nil
}

// State reads a follow-up's state.
func (s *Store) State(ctx context.Context, name string) (StoredState, error) {
	entry, err := s.conn.Get(ctx, stateKey(name))
	return DecodeState(entry), err
}
