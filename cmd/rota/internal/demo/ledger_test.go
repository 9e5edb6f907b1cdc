package demo

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheCountNoticesLostAndDoubledRuns(t *testing.T) {
	due := expectedRuns{first: time.Unix(1000, 0), seconds: 3, shards: 2}
	var others []runEvent
	for i := range 5 {
		others = append(others, runEvent{Shard: i % 2, ScheduledAt: due.scheduledAt(i / 2)}, runEvent{Shard: i % 2, ScheduledAt: due.scheduledAt(i / 2), Done: true})
	}
	start := runEvent{Shard: 1, ScheduledAt: due.scheduledAt(2)}
	again := runEvent{Shard: 1, ScheduledAt: due.scheduledAt(2), Recovered: true}
	end := runEvent{Shard: 1, ScheduledAt: due.scheduledAt(2), Done: true}

	for name, c := range map[string]struct {
		lastRun []runEvent
		want    totals
		failure string
	}{
		"done once":        {[]runEvent{start, end}, totals{due: 6, done: 6}, ""},
		"recovered":        {[]runEvent{start, again, end}, totals{due: 6, done: 6, repeated: 1}, ""},
		"never started":    {nil, totals{due: 6, done: 5, lost: 1}, "1 of 6 runs were lost"},
		"never finished":   {[]runEvent{start}, totals{due: 6, done: 5, lost: 1}, "lost"},
		"doubled":          {[]runEvent{start, end, start, end}, totals{due: 6, done: 6, repeated: 1, doubled: 1}, "without Recovered"},
		"another doubled":  {others[:2], totals{due: 6, done: 5, lost: 1, repeated: 1, doubled: 1}, "lost"},
		"off the schedule": {[]runEvent{{Shard: 1, ScheduledAt: due.scheduledAt(3), Done: true}}, totals{due: 6, done: 5, lost: 1}, "lost"},
	} {
		t.Run(name, func(t *testing.T) {
			l := ledger{}
			for _, seen := range slices.Concat(others, c.lastRun) {
				l.add("A", seen)
			}
			got := l.totals(due)
			assert.Equal(t, c.want, got)
			if c.failure == "" {
				assert.NoError(t, got.err())
			} else {
				assert.ErrorContains(t, got.err(), c.failure)
			}
		})
	}
}
