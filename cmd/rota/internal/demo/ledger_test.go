package demo

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheCountNoticesLostAndDoubledRuns(t *testing.T) {
	due := window{first: time.Unix(1000, 0), fires: 3, shards: 2}
	var others []sighting
	for i := range 5 {
		others = append(others, sighting{Shard: i % 2, Fire: due.fire(i / 2)}, sighting{Shard: i % 2, Fire: due.fire(i / 2), Done: true})
	}
	start := sighting{Shard: 1, Fire: due.fire(2)}
	again := sighting{Shard: 1, Fire: due.fire(2), Recovered: true}
	end := sighting{Shard: 1, Fire: due.fire(2), Done: true}

	for name, c := range map[string]struct {
		lastRun []sighting
		want    tally
		failure string
	}{
		"done once":        {[]sighting{start, end}, tally{due: 6, done: 6}, ""},
		"recovered":        {[]sighting{start, again, end}, tally{due: 6, done: 6, repeated: 1}, ""},
		"never started":    {nil, tally{due: 6, done: 5, lost: 1}, "1 of 6 runs were lost"},
		"never finished":   {[]sighting{start}, tally{due: 6, done: 5, lost: 1}, "lost"},
		"doubled":          {[]sighting{start, end, start, end}, tally{due: 6, done: 6, repeated: 1, doubled: 1}, "without Recovered"},
		"another doubled":  {others[:2], tally{due: 6, done: 5, lost: 1, repeated: 1, doubled: 1}, "lost"},
		"off the schedule": {[]sighting{{Shard: 1, Fire: due.fire(3), Done: true}}, tally{due: 6, done: 5, lost: 1}, "lost"},
	} {
		t.Run(name, func(t *testing.T) {
			l := ledger{}
			for _, seen := range slices.Concat(others, c.lastRun) {
				l.add("A", seen)
			}
			got := l.tally(due)
			assert.Equal(t, c.want, got)
			if c.failure == "" {
				assert.NoError(t, got.err())
			} else {
				assert.ErrorContains(t, got.err(), c.failure)
			}
		})
	}
}
