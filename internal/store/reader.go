package store

import (
	"context"
	"strings"
	"sync/atomic"
)

// readers is how many reads a node may have in flight. Each waits for all writes before
// it, so under load one alone would starve the shards that are yet to be acquired.
const readers = 6

type pendingRead struct {
	key string
	// done also gets the sheets that were read with the key.
	done func(Entry, *overlay)
}

// serveReads answers reads of single keys, a transaction's worth at a time.
func (s *Session) serveReads() {
	for {
		reads := s.reads.take(s.ctx, nil)
		if reads == nil {
			return
		}
		// Many shards may ask for one sheet.
		keys, place := make([]string, 0, len(reads)), make(map[string]int, len(reads))
		for _, r := range reads {
			if _, asked := place[r.key]; !asked {
				keys, place[r.key] = append(keys, r.key), len(keys)
			}
		}
		entries, err := s.getWithTokenBase(keys)
		if err != nil {
			s.end(err)
			return
		}
		var sheets overlay
		for i, key := range keys {
			if strings.HasPrefix(key, shardsDir) {
				sheets.sheet(key, entries[i])
			}
		}
		for _, r := range reads {
			r.done(entries[place[r.key]], &sheets)
		}
		s.reads.done()
	}
}

// read reads at least one key, not all at one revision, and calls done with their entries.
func (s *Session) read(keys []string, done func([]Entry)) {
	entries, reads := make([]Entry, len(keys)), make([]pendingRead, len(keys))
	var answered atomic.Int64
	for i, key := range keys {
		reads[i] = pendingRead{key, func(e Entry, _ *overlay) {
			entries[i] = e
			if answered.Add(1) == int64(len(keys)) {
				done(entries)
			}
		}}
	}
	s.reads.push(0, reads...)
}

// load is read for a caller that waits.
func (s *Session) load(ctx context.Context, keys []string) ([]Entry, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	var entries []Entry
	done := make(chan struct{})
	s.read(keys, func(read []Entry) {
		entries = read
		close(done)
	})
	if err := s.wait(ctx, done); err != nil {
		return nil, err
	}
	return entries, nil
}
