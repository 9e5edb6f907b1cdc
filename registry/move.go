package registry

import (
	"context"
	"errors"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

var errForeignKey = errors.New("the lease holds a key that the client cannot reach")

// followElections moves the session's keys to a new lease after each etcd election.
//
// An etcd leader that was frozen for a TTL wakes believing that it still leads, and
// that every lease it knows has expired. The cluster carries out its revocations,
// which would end healthy sessions in mid-run. A lease granted after the election is safe from that.
func (s *Session) followElections() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.elected:
		}
		if err := s.move(); err != nil {
			s.end(err)
		}
	}
}

func (s *Session) move() error {
	granted, err := s.conn.grant(s.ctx, s.config.TTL)
	if err != nil {
		return err
	}
	// From here a renewal counts only if it reached both, as either may hold the
	// registration. The new one is renewed first, so that it outlasts every earlier renewal.
	from, to := s.lease(), granted.ID
	s.leases.Store(&[]clientv3.LeaseID{from, to})
	_, err = s.conn.retry(s.ctx, reading, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
		return s.renewLease(ctx, to)
	})
	if err != nil {
		return err
	}

	s.moving.Lock()
	defer s.moving.Unlock()
	keys, err := s.conn.attachedKeys(s.ctx, from)
	if err != nil {
		return err
	}
	outer, ok := outerPrefix(keys, s.conn.prefix+s.sequenceKey(0))
	if !ok {
		return ErrUnregistered
	}
	// Old servers may answer before they have applied the last write, so ask until none are left.
	for len(keys) > 0 {
		if err := s.moveKeys(keys, outer, from, to); err != nil {
			return err
		}
		keys, err = s.conn.attachedKeys(s.ctx, from)
		if err != nil {
			return err
		}
	}
	s.leases.Store(&[]clientv3.LeaseID{to})
	return nil
}

// outerPrefix returns what the client's Lease shows before each key and its KV hides. It is
// empty unless only the KV is wrapped in an etcd namespace. known is one of the keys, as the KV names it.
func outerPrefix(keys [][]byte, known string) (string, bool) {
	for _, key := range keys {
		if outer, ok := strings.CutSuffix(string(key), known); ok {
			return outer, true
		}
	}
	return "", false
}

func (c *Conn) attachedKeys(ctx context.Context, lease clientv3.LeaseID) ([][]byte, error) {
	attached, err := c.retry(ctx, reading, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return c.client.TimeToLive(ctx, lease, clientv3.WithAttachedKeys())
	})
	if err != nil {
		return nil, err
	}
	if attached.GrantedTTL == 0 {
		return nil, errEnded // The lease is gone, and its keys may have gone with it.
	}
	return attached.Keys, nil
}

func (s *Session) moveKeys(all [][]byte, outer string, from, to clientv3.LeaseID) error {
	for keys := range slices.Chunk(all, MaxOps/2) {
		var ops []clientv3.Op
		for _, key := range keys {
			key, ours := strings.CutPrefix(string(key), outer)
			if !ours {
				return errForeignKey
			}
			move := clientv3.OpPut(key, "", clientv3.WithIgnoreValue(), clientv3.WithLease(to))
			if s.config.DropOnMove != "" && strings.HasPrefix(key, s.conn.prefix+s.config.DropOnMove) {
				move = clientv3.OpDelete(key)
			}
			// The compare makes a copy that lands late harmless.
			ops = append(ops, clientv3.OpTxn(
				[]clientv3.Cmp{clientv3.Compare(clientv3.LeaseValue(key), "=", from)}, []clientv3.Op{move}, nil))
		}
		if _, err := s.conn.txn(s.ctx, writing, nil, ops...); err != nil {
			return err
		}
	}
	return nil
}
