//go:build unix

package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/job"
)

// The checks in this file need a storm that is idle. See goIdle.

// usage is what the survivor holds.
type usage struct{ HeapKiB, Goroutines int }

// measure takes the least of several readings, since a keep-alive in flight adds to one.
func (s *storm) measure() usage {
	least := usage{math.MaxInt, math.MaxInt}
	for range 20 {
		reading := s.survivor().ask(request{Measure: true})
		least = usage{min(least.HeapKiB, int(reading.Heap>>10)), min(least.Goroutines, reading.Goroutines)}
		time.Sleep(70 * time.Millisecond)
	}
	return least
}

func (s *storm) requireGoroutinesAtMost(limit int) {
	if !clustertest.Poll(func() bool { return s.survivor().ask(request{}).Goroutines <= limit }) {
		s.Fatalf("the survivor had %d goroutines before the faults, and now has more:\n%s", limit, s.survivor().ask(request{Measure: true}).Stacks)
	}
}

// requireNoStrayKeys waits until every key has a reason to be there, as leases must expire and
// the leader must clean up. It returns how many keys there are of each kind.
func (s *storm) requireNoStrayKeys() (kinds map[keyKind]int) {
	rules := s.newKeyRules()
	var stray []string
	clean := clustertest.Poll(func() bool {
		resp, err := s.root.Get(s.Ctx, s.Key(""), clientv3.WithPrefix(), clientv3.WithKeysOnly())
		require.NoError(s, err)
		kinds, stray = map[keyKind]int{}, nil
		for _, kv := range resp.Kvs {
			key := strings.TrimPrefix(string(kv.Key), s.Key(""))
			kind := rules.kindOf(key)
			kinds[kind]++
			if kind == strayKey {
				stray = append(stray, key)
			}
		}
		return len(stray) == 0
	})
	require.True(s, clean, "keys that should be gone:\n%s", strings.Join(stray, "\n"))

	shards, history := s.queue.Partitions+s.recurring.Partitions, 2*store.AuditKept
	for _, j := range s.jobs {
		shards += j.Spec.Shards
		// A shard has four rings in two generations, and nine keys of irregular windows. A
		// resize may have doubled the shards.
		history += (2*4*store.RingSize + 9) * 2 * j.Spec.Shards
	}
	require.Equal(s, shards, kinds[shardKey], "a record for each shard, and none of a former layout")
	require.LessOrEqual(s, kinds[historyKey], history)
	return kinds
}

// keyKind is why a key is there.
type keyKind string

const (
	// Each fixedKey is one of a set that the jobs and the survivor alone decide.
	fixedKey keyKind = "fixed"
	shardKey keyKind = "shard"
	// There are more historyKeys until their rings are full.
	historyKey keyKind = "history"
	// A lastRoundKey is of a run or a sub-task that the last follow-up read, and a rerun would read again.
	lastRoundKey keyKind = "last round"
	// A lateResultKey is of a sub-task that ended after its run's keys had been removed. It waits for
	// the hourly sweep. That can happen only to a trigger that no follow-up waited for.
	lateResultKey keyKind = "late result"
	strayKey      keyKind = "stray"
)

// keyRules names every key that may be there, but for those of history and shards. docs/keys.md has the layout.
type keyRules map[string]keyKind

func (s *storm) newKeyRules() keyRules {
	const lanes = 12
	node := s.survivor().ask(request{}).Lease
	fixed := []string{
		"format", "token-base", "leader", "released", "space",
		"nodes/" + node, "declared/" + node + "/0", "pulse/" + node, "seq/" + node + "/probe",
	}
	for lane := 1; lane <= lanes; lane++ {
		fixed = append(fixed, fmt.Sprint("seq/", node, "/", lane))
	}
	for _, queue := range []*job.Queue{s.queue, s.recurring} {
		fixed = append(fixed, "jobs/"+queue.Name, "plan/"+queue.Name)
	}
	for _, j := range s.jobs {
		name := j.Spec.Name
		var record struct{ Generation int }
		require.NoError(s, json.Unmarshal([]byte(s.Value("jobs/"+name)), &record))
		packed := fmt.Sprintf("shards/%s/%d/+%s.0", name, record.Generation, node)
		fixed = append(fixed, "jobs/"+name, "plan/"+name, "flow/"+name+"/state", packed)
	}
	for _, j := range s.broadcasts {
		fixed = append(fixed, "jobs/"+j.Spec.Name, "shards/"+j.Spec.Name+"/1/@"+node)
	}
	rules := keyRules{}
	for _, key := range fixed {
		rules[key] = fixedKey
	}
	rules.addFollowUps(s.attempts("sum"), slices.Concat(s.attempts("source"), s.attempts("middle")))
	return rules
}

// addFollowUps goes by what the handlers of the last job in the graph, and of its upstreams, saw.
func (rules keyRules) addFollowUps(last, upstreams attempts) {
	var lastRound job.Run
	followed := map[int64]bool{}
	for _, a := range last {
		followed[a.ScheduledAt.UnixMicro()] = true
		if a.Since.Before(a.ScheduledAt) && a.ScheduledAt.After(lastRound.ScheduledAt) {
			lastRound = a.Run
		}
	}
	for _, a := range upstreams {
		run := fmt.Sprint(a.Job, "/", a.ScheduledAt.UTC().Format("2006-01-02T15:04:05.000000Z"), "/", a.Shard)
		inLastRound := a.ScheduledAt.After(lastRound.Since)
		if inLastRound {
			rules["flow/"+run] = lastRoundKey
		}
		for _, task := range a.SubTasks {
			key := func(kind string) string {
				return "results/" + run + "." + kind + "/" + a.Queue + "/" + path.Base(task.ID)
			}
			if inLastRound {
				rules[key("submitted")], rules[key("result")] = lastRoundKey, lastRoundKey
			} else if a.Run.Cause == job.Triggered && !followed[a.ScheduledAt.UnixMicro()] {
				rules[key("result")] = lateResultKey
			}
		}
	}
}

var (
	shardKeyPattern   = regexp.MustCompile(`^shards/[^/]+/\d+/\d+$`)
	historyKeyPattern = regexp.MustCompile(`^(history|irregular|audit|audit-tasks)/`)
)

func (rules keyRules) kindOf(key string) keyKind {
	switch {
	case shardKeyPattern.MatchString(key):
		return shardKey
	case historyKeyPattern.MatchString(key):
		return historyKey
	default:
		return cmp.Or(rules[key], strayKey)
	}
}
