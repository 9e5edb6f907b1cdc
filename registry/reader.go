package registry

type pendingRead struct {
	key  string
	done func(Entry)
}

// serveReads answers reads of single keys, a transaction's worth at a time.
func (s *Session) serveReads() {
	for {
		reads := s.reads.take(s.ctx, nil, maxOps)
		if reads == nil {
			return
		}
		keys := make([]string, len(reads))
		for i, r := range reads {
			keys[i] = r.key
		}
		entries, err := s.store.get(s.ctx, keys...)
		if err != nil {
			return
		}
		for i, r := range reads {
			r.done(entries[i])
		}
	}
}
