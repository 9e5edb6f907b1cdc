package store

import (
	"context"
	"time"
)

// A fencing token is the revision at which a shard was acquired, plus the token base.
//
// The base only grows, and a session reads it with each shard's record. So an owner's base
// and revision are both at least those of the owner before, whatever their clocks say.
//
// A restore from backup takes both back, and only the clock remembers how far they had come.
// So each node that joins raises the base until the next token is the Unix time in microseconds.
// etcd makes far fewer than a million revisions a second, so no token has been that high yet.

// RaiseTokenBase must precede the session's first acquire. The caller vouches for the time.
// It fails only when ctx or the session has ended.
func (s *Session) RaiseTokenBase(ctx context.Context, now time.Time) error {
	for !s.MayAcquire() {
		entries, err := s.store.get(ctx, tokenBaseKey)
		if err != nil {
			return err
		}
		stored := decodeTokenBase(entries[0])
		base := max(stored, now.UnixMicro()-s.epoch.newest.Load())
		if base > stored {
			revisions, err := s.apply(ctx, change{
				guards: []guard{{tokenBaseKey, entries[0].Revision}},
				ops:    []op{{put, tokenBaseKey, encode(base)}},
			})
			if err != nil {
				return err
			}
			if revisions[0] == 0 {
				continue
			}
		}
		raise(&s.tokenBase, base)
		s.tokenBaseRaised.Store(true)
	}
	return nil
}

// MayAcquire reports whether RaiseTokenBase has succeeded.
func (s *Session) MayAcquire() bool { return s.tokenBaseRaised.Load() }

// decodeTokenBase returns 0 for a base that is absent or corrupt, so that it is raised anew.
func decodeTokenBase(e Entry) int64 {
	base, _ := decode[int64](tokenBaseKey, e)
	return base
}

// getWithTokenBase is get, and also brings the session's token base up to date.
func (s *Session) getWithTokenBase(keys []string) ([]Entry, error) {
	before := s.tokenBase.Load()
	entries, err := s.store.get(s.ctx, append(keys, tokenBaseKey)...)
	if err != nil {
		return nil, err
	}
	base := decodeTokenBase(entries[len(keys)])
	if base < before && !s.config.guest {
		return nil, errRestored
	}
	raise(&s.tokenBase, base)
	return entries[:len(keys)], s.ctx.Err()
}

// TokenBase returns what to add to the revision of an acquire that is about to be stored. It
// must not be asked afterwards, when it may be higher than the base of the next owner.
func (h *Shard) TokenBase() int64 { return h.session.tokenBase.Load() }
