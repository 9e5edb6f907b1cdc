package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
	"github.com/rota/rota/job"
)

// Edit is a change that the leader or an operator makes.
type Edit struct{ change }

// And returns an edit that makes both at once.
func (e Edit) And(other Edit) Edit {
	e.guards, e.ops = slices.Concat(e.guards, other.guards), slices.Concat(e.ops, other.ops)
	return e
}

// DecodeJob reads a job's record.
func DecodeJob(name string, e Entry) (jobstate.Record, error) {
	j, err := decode[jobstate.Record](jobKey(name), e)
	if err == nil && (j.Generation < 1 || j.Spec == nil && !j.Deleting) {
		err = fmt.Errorf("%w: %s: it has no spec or no generation", ErrCorrupt, jobKey(name))
	}
	return j, err
}

// Job reads a job's entry.
func (s *Store) Job(ctx context.Context, name string) (Entry, error) {
	entries, err := s.get(ctx, jobKey(name))
	return entries[0], err
}

// PutJob replaces the entry was with j. It keeps the fields that a newer build
// stored, and removes the records of a generation that j leaves behind.
func PutJob(name string, was Entry, j jobstate.Record) Edit {
	c := change{guards: []guard{{jobKey(name), was.Revision}}, ops: []op{{put, jobKey(name), encode(j)}}}
	before, err := DecodeJob(name, was)
	if err != nil {
		return Edit{c}
	}
	fields := func(stored []byte) jobstate.RawSpec {
		all, _ := decode[jobstate.RawSpec]("", Entry{Value: stored})
		return all
	}
	unknown := fields(was.Value)
	for known := range fields(encode(before)) {
		delete(unknown, known)
	}
	if len(unknown) > 0 {
		maps.Copy(unknown, fields(c.ops[0].value))
		c.ops[0].value = encode(unknown)
	}
	if j.Generation != before.Generation {
		c.ops = append(c.ops, op{kind: removeDir, key: generationDir(name, before.Generation)})
		// Only a generation whose layout is kept can be backfilled.
		c.ops = append(c.ops, op{kind: removeDir, key: subjectDir(irregularDir, name, before.Generation-layoutsKept)})
	}
	return Edit{c}
}

// CreateJob stores a new job with its spec byte for byte as declared, so that Holds can
// find it there.
func CreateJob(name string, spec json.RawMessage, timeline jobstate.Timeline) Edit {
	value := slices.Concat([]byte(specFirst), spec, []byte(","), encode(timeline)[1:])
	return Edit{change{guards: []guard{{key: jobKey(name)}}, ops: []op{{put, jobKey(name), value}}}}
}

const specFirst = `{"spec":`

// Holds reports whether a job is still as it was created from this spec. That saves
// a new leader from decoding most jobs.
func Holds(e Entry, spec json.RawMessage) bool {
	rest, _ := bytes.CutPrefix(e.Value, []byte(specFirst))
	rest, same := bytes.CutPrefix(rest, spec)
	return same && bytes.HasPrefix(rest, []byte(`,"generation":`))
}

// RemoveJob removes all that is stored of a job. No shard of it may have a live owner.
func RemoveJob(name string, was Entry) Edit {
	return Edit{change{
		guards: []guard{{jobKey(name), was.Revision}},
		ops: []op{
			{kind: remove, key: jobKey(name)},
			{kind: remove, key: planKey(name)},
			{kind: removeDir, key: jobDir(shardsDir, name)},
			{kind: removeDir, key: jobDir(ordersDir, name)},
			{kind: removeDir, key: jobDir(historyDir, name)},
			{kind: removeDir, key: jobDir(tasksDir, name)},
			{kind: removeDir, key: jobDir(failedDir, name)},
			{kind: removeDir, key: jobDir(retryingDir, name)},
			{kind: removeDir, key: jobDir(stoppedDir, name)},
			{kind: removeDir, key: jobDir(recurringDir, name)},
			{kind: removeDir, key: jobDir(pendingDir, name)},
			{kind: removeDir, key: jobDir(triggersDir, name)},
			{kind: removeDir, key: jobDir(flowDir, name)},
			{kind: removeDir, key: jobDir(fannedDir, name)},
			{kind: removeDir, key: jobDir(resultsDir, name)},
			{kind: removeDir, key: jobDir(windowsDir, name)},
			{kind: removeDir, key: jobDir(irregularDir, name)},
		},
	}}
}

// Plan lists a job's shards by the node that should own them.
type Plan map[string][]int

// PutPlan stores the node of each shard; "" is none.
func PutPlan(name string, nodes []string) Edit {
	plan := Plan{}
	for shard, node := range nodes {
		if node != "" {
			plan[node] = append(plan[node], shard)
		}
	}
	return Edit{change{ops: []op{{put, planKey(name), encode(plan)}}}}
}

// RemovePlan removes the plan of a job that no longer exists.
func RemovePlan(name string) Edit {
	return Edit{change{ops: []op{{kind: remove, key: planKey(name)}}}}
}

// DecodePlan reads a plan. A corrupt one is empty: it is only advice, and the
// leader writes it again.
func DecodePlan(e Entry) Plan {
	plan, err := decode[Plan]("", e)
	if err != nil {
		return nil
	}
	for _, shards := range plan {
		for _, shard := range shards {
			if !validShard(shard) {
				return nil
			}
		}
	}
	return plan
}

func validShard(shard int) bool { return shard >= 0 && shard < job.MaxShards }

// Nodes returns the node of each of so many shards.
func (p Plan) Nodes(shards int) []string {
	nodes := make([]string, shards)
	for node, indexes := range p {
		for _, i := range indexes {
			if i < shards {
				nodes[i] = node
			}
		}
	}
	return nodes
}

// PutOrder leaves an order for a shard's owner, in place of any earlier one. Its
// guard still holds once it has landed, so it must go through a Guest.
func PutOrder(id ShardID, of Entry, order scheduler.Command) Edit {
	return Edit{change{guards: []guard{{jobKey(id.Job), of.Revision}}, ops: []op{{put, orderKey(id), encode(order)}}}}
}

// DecodeOrder reads an order. A corrupt one asks for nothing, and is removed like any other.
func DecodeOrder(e Entry) scheduler.Command {
	order, _ := decode[scheduler.Command]("", e)
	order.Revision = e.Revision
	return order
}

// ReplaceShard overwrites a corrupt record, which nobody can acquire.
func ReplaceShard(id ShardID, generation, revision int64, record scheduler.Record) Edit {
	key := shardKey(id, generation)
	return Edit{change{guards: []guard{{key, revision}}, ops: []op{{put, key, encode(record)}}, released: &id}}
}

// Apply makes an operator's edit, and reports false if its guards did not hold.
// That may be because an unanswered try has landed, so the caller reads again.
func (s *Store) Apply(ctx context.Context, e Edit) (applied bool, err error) {
	b := newBatch(s.prefix)
	b.add(&e.change)
	compares, ops := b.etcd(0)
	resp, err := s.txnIf(ctx, writing, compares, ops)
	return err == nil && resp.Succeeded, err
}
