package registry

import (
	"context"
	"sync/atomic"
)

// readers is how many reads a session may have in flight. Each waits for all writes before
// it, so under load a single reader would starve the shards that are yet to be acquired.
const readers = 6

type pendingRead struct {
	key  string
	done func(Entry)
}

// serveReads answers reads of single keys, as many at a time as fit one transaction.
func (s *Session) serveReads() {
	for {
		var reads []pendingRead
		if !s.reads.take(s.ctx, 0, func(r pendingRead) { reads = append(reads, r) }) {
			return
		}
		// Many callers may ask for the same key.
		keys, index := make([]string, 0, len(reads)+1), make(map[string]int, len(reads))
		for _, r := range reads {
			if _, asked := index[r.key]; !asked {
				keys, index[r.key] = append(keys, r.key), len(keys)
			}
		}
		entries, err := s.getWithTokenBase(keys)
		if err != nil {
			s.end(err)
			return
		}
		for _, r := range reads {
			r.done(entries[index[r.key]])
		}
		s.reads.done()
	}
}

// Read reads a key in a batch that it shares with other callers. done must not block, and
// is not called if the session ends first.
func (s *Session) Read(key string, done func(Entry)) { s.reads.push(0, pendingRead{key, done}) }

// ReadAll is Read for one key or more, which are not all read at one revision.
func (s *Session) ReadAll(keys []string, done func([]Entry)) {
	entries, reads := make([]Entry, len(keys)), make([]pendingRead, len(keys))
	var answered atomic.Int64
	for i, key := range keys {
		reads[i] = pendingRead{key, func(e Entry) {
			entries[i] = e
			if answered.Add(1) == int64(len(keys)) {
				done(entries)
			}
		}}
	}
	s.reads.push(0, reads...)
}

// Load is ReadAll for a caller that waits.
func (s *Session) Load(ctx context.Context, keys []string) ([]Entry, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	var entries []Entry
	done := make(chan struct{})
	s.ReadAll(keys, func(read []Entry) {
		entries = read
		close(done)
	})
	if err := s.Wait(ctx, done); err != nil {
		return nil, err
	}
	return entries, nil
}
