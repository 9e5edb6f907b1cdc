package rota

import (
	"context"
	"time"

	"github.com/rota/rota/internal/explain"
)

// Question picks a scheduled time to explain. The zero value is the latest, for all shards.
type Question struct {
	// At stands for the run scheduled at that time, or else for the last one up to the end of that second.
	At    time.Time
	Shard *int
}

// Why explains what happened at a scheduled time, and what to do about it. For a queue,
// it explains the queue's health.
func (c *Client) Why(ctx context.Context, name string, question Question) (Explanation, error) {
	return c.read.Why(ctx, name, explain.Question(question))
}

// Explanation is the answer of Why. Its fields are those of [explain.Explanation].
type Explanation = explain.Explanation

// Finding is what happened to some shards, or to the whole job. Its fields are those of [explain.Finding].
type Finding = explain.Finding

// Upstream is how far one upstream job is with a follow-up's run. Its fields are those of [explain.Upstream].
type Upstream = explain.Upstream

// Verdict is a finding in one word. [explain.Verdict] lists the values.
type Verdict = explain.Verdict

// The verdicts, from worst to best.
const (
	// VerdictFailed: the run failed or was lost, and will not be repeated unless somebody asks.
	VerdictFailed Verdict = explain.Failed
	// VerdictBlocked: the run cannot continue until somebody acts.
	VerdictBlocked Verdict = explain.Blocked
	// VerdictSkipped: the scheduled time got no run of its own.
	VerdictSkipped Verdict = explain.Skipped
	// VerdictPending: the run is in progress, or will start.
	VerdictPending Verdict = explain.Pending
	// VerdictUnknown: history no longer holds the run.
	VerdictUnknown Verdict = explain.Unknown
	// VerdictClosed: the run failed, but its window has since been dismissed, superseded or covered by another run.
	VerdictClosed    Verdict = explain.Closed
	VerdictSucceeded Verdict = explain.Succeeded
)

// Doctor examines etcd, the nodes and the jobs. It takes about a second, in which it
// measures etcd's growth and asks each node for its clock and its health.
func (c *Client) Doctor(ctx context.Context) ([]Check, error) { return c.read.Doctor(ctx) }

// Check is one result of Doctor. Its fields are those of [explain.Check].
type Check = explain.Check

// Level says how much a check matters. [explain.Level] lists the values.
type Level = explain.Level

// The levels of a check.
const (
	LevelOK      Level = explain.OK
	LevelWarning Level = explain.Warning
	LevelProblem Level = explain.Problem
)
