package registry

import (
	"context"
	"sync/atomic"
)

type pendingRead struct {
	key  string
	done func(Entry)
}

// serveReads answers reads of single keys, a transaction's worth at a time.
func (s *Session) serveReads() {
	for {
		reads := s.reads.take(s.ctx, nil)
		if reads == nil {
			return
		}
		keys := make([]string, len(reads))
		for i, r := range reads {
			keys[i] = r.key
		}
		entries, err := s.store.get(s.ctx, keys...)
		if err != nil {
			s.end(err)
			return
		}
		for i, r := range reads {
			r.done(entries[i])
		}
		s.reads.done()
	}
}

// load reads keys, not all at one revision.
func (s *Session) load(ctx context.Context, keys []string) ([]Entry, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	entries, reads, done := make([]Entry, len(keys)), make([]pendingRead, len(keys)), make(chan struct{})
	var answered atomic.Int64
	for i, key := range keys {
		reads[i] = pendingRead{key, func(e Entry) {
			if entries[i] = e; answered.Add(1) == int64(len(keys)) {
				close(done)
			}
		}}
	}
	s.reads.push(0, reads...)
	if err := s.wait(ctx, done); err != nil {
		return nil, err
	}
	return entries, nil
}
