package registry

import (
	"context"
	"encoding/json"
	"strconv"
	"time"
)

// A fencing token is the revision at which a shard was acquired, plus the token base.
//
// The base only grows, and a session reads it with each batch of reads. So an owner's base
// and revision are both at least those of the owner before, whatever their clocks say.
//
// A restore from a backup takes both back, and only the clock remembers how far they had come.
// So each node that joins raises the base until the next token is the Unix time in microseconds.
// etcd makes far fewer than a million revisions a second, so no token has been that high yet.
const tokenBaseKey = "token-base"

// RaiseTokenBase must come before the session's first acquire. The caller has checked the time.
// It fails only when ctx or the session has ended.
func (s *Session) RaiseTokenBase(ctx context.Context, now time.Time) error {
	for !s.MayAcquire() {
		entry, err := s.conn.Get(ctx, tokenBaseKey)
		if err != nil {
			return err
		}
		stored := decodeTokenBase(entry)
		base := max(stored, now.UnixMicro()-s.epoch.newest.Load())
		if base > stored {
			revision, err := s.Apply(ctx, Change{
				If:   []Condition{At(tokenBaseKey, entry.Revision)},
				Then: []Op{Put(tokenBaseKey, strconv.AppendInt(nil, base, 10))},
			})
			if err != nil {
				return err
			}
			if revision == 0 {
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

// TokenBase returns what to add to the revision of an acquire that is about to be submitted.
// Afterwards it may be higher than the base of the next owner, so the caller must ask first.
func (s *Session) TokenBase() int64 { return s.tokenBase.Load() }

// decodeTokenBase returns 0 for a base that is absent or corrupt, so that it is raised again.
func decodeTokenBase(e Entry) (base int64) {
	_ = json.Unmarshal(e.Value, &base)
	return base
}

// getWithTokenBase reads keys, and also brings the session's token base up to date.
func (s *Session) getWithTokenBase(keys []string) ([]Entry, error) {
	before := s.tokenBase.Load()
	entries, err := s.conn.GetAll(s.ctx, append(keys, tokenBaseKey)...)
	if err != nil {
		return nil, err
	}
	base := decodeTokenBase(entries[len(keys)])
	if base < before && !s.isClient() {
		return nil, errRestored
	}
	raise(&s.tokenBase, base)
	return entries[:len(keys)], s.ctx.Err()
}
