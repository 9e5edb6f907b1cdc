package jobstate

import (
	"fmt"
	"slices"
	"time"

	"github.com/rota/rota/internal/timeutil"
)

// Pause is a span (From, To] whose scheduled times get no run. To is zero while it lasts.
type Pause struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to,omitzero"`
	// Shard is set in Timeline.ShardPauses.
	Shard int `json:"shard,omitempty"`
}

const (
	maxPauses = 8
	// MaxShardPauses is how many of a job's shards can be paused by themselves.
	MaxShardPauses = 256
)

func (p Pause) open() bool { return p.To.IsZero() }

// Paused reports whether a pause is open.
func (t *Timeline) Paused() bool { return slices.ContainsFunc(t.Pauses, Pause.open) }

// PauseAt returns the pause that covers a time.
func (t *Timeline) PauseAt(at time.Time) (Pause, bool) {
	for _, p := range t.Pauses {
		if at.After(p.From) && (p.open() || !at.After(p.To)) {
			return p, true
		}
	}
	return Pause{}, false
}

// Pause opens a pause, unless one is open.
func (j Record) Pause(now time.Time) Record {
	j.Pauses, _ = j.opened(j.Pauses, maxPauses, Pause{From: now})
	return j
}

// PauseShard is Pause for one shard.
func (j Record) PauseShard(shard int, now time.Time) (Record, error) {
	pauses, ok := j.opened(j.ShardPauses, MaxShardPauses, Pause{From: now, Shard: shard})
	if !ok {
		return j, fmt.Errorf("%d of its shards are paused, which is the limit; pause the job instead", MaxShardPauses)
	}
	j.ShardPauses = pauses
	return j, nil
}

// opened returns the pauses with one more, forgetting the oldest closed one if need be.
func (t *Timeline) opened(pauses []Pause, limit int, p Pause) (_ []Pause, ok bool) {
	if openOf(pauses, p.Shard) >= 0 {
		return pauses, true
	}
	pauses = slices.Clone(pauses)
	if len(pauses) >= limit {
		oldest := slices.IndexFunc(pauses, func(p Pause) bool { return !p.open() })
		if oldest < 0 {
			return nil, false
		}
		// Like an edit, this keeps the forgotten pause's scheduled times from ever running.
		t.Edited = timeutil.Latest(t.Edited, pauses[oldest].To)
		pauses = slices.Delete(pauses, oldest, oldest+1)
	}
	return append(pauses, p), true
}

func openOf(pauses []Pause, shard int) int {
	return slices.IndexFunc(pauses, func(p Pause) bool { return p.open() && p.Shard == shard })
}

// Resume closes the open pause, if any. With catchUp it is forgotten instead, so
// that its scheduled times count as missed.
func (j Record) Resume(now time.Time, catchUp bool) Record {
	j.Pauses = closed(j.Pauses, 0, now, catchUp)
	return j
}

// ResumeShard is Resume for one shard.
func (j Record) ResumeShard(shard int, now time.Time, catchUp bool) Record {
	j.ShardPauses = closed(j.ShardPauses, shard, now, catchUp)
	return j
}

func closed(pauses []Pause, shard int, now time.Time, forget bool) []Pause {
	i := openOf(pauses, shard)
	if i < 0 {
		return pauses
	}
	pauses = slices.Clone(pauses)
	if forget {
		return slices.Delete(pauses, i, i+1)
	}
	pauses[i].To = now
	return pauses
}

// ForShard returns the job as one shard follows it, with the shard's own pauses among the job's.
func (r *Parsed) ForShard(shard int) *Parsed {
	own := r.pausesOf[shard]
	if own == nil {
		return r
	}
	parsed := *r
	parsed.Pauses, parsed.pausesOf = own, nil
	return &parsed
}

func (r *Parsed) indexPauses() {
	for _, p := range r.ShardPauses {
		if r.pausesOf == nil {
			r.pausesOf = map[int][]Pause{}
		}
		if r.pausesOf[p.Shard] == nil {
			r.pausesOf[p.Shard] = slices.Clone(r.Pauses)
		}
		r.pausesOf[p.Shard] = append(r.pausesOf[p.Shard], p)
	}
}
