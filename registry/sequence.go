package registry

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// SequenceDir holds a key for each lane of each session.
const SequenceDir = "seq/"

// probeSuffix ends the one key in SequenceDir that is not a lane's. See Session.isGone.
const probeSuffix = "/probe"

// sequenceKey numbers lanes from 1. Storage format 1 began at 0, which tells its sessions apart.
func (s *Session) sequenceKey(lane int) string {
	return SequenceDir + s.id + "/" + strconv.Itoa(lane+1)
}

// sequence is the number of a lane's last batch, with what all its batches have written.
// So counting those bytes costs no write of its own.
type sequence struct {
	number int
	Bytes
}

// typicalSequence stands for any value of a sequence key, when its cost is counted.
const typicalSequence = "[1000,1000000,1000000]"

func (s sequence) String() string {
	if s.number == 0 {
		return "0"
	}
	text := strconv.AppendInt(append(make([]byte, 0, 64), '['), int64(s.number), 10)
	text = strconv.AppendInt(append(text, ','), s.Added, 10)
	text = strconv.AppendInt(append(text, ','), s.Replaced, 10)
	return string(append(text, ']'))
}

func parseSequence(value []byte) (s sequence, err error) {
	if string(value) != "0" {
		_, err = fmt.Sscanf(string(value), "[%d,%d,%d]", &s.number, &s.Added, &s.Replaced)
	}
	return s, err
}

// Written returns what each lane of each live session has written so far, as of a revision.
func (c *Conn) Written(ctx context.Context) (byLane map[string]Bytes, revision int64, _ error) {
	entries, revision, err := c.List(ctx, Dir(SequenceDir))
	byLane = make(map[string]Bytes, len(entries))
	for key, e := range entries {
		if !strings.HasSuffix(key, probeSuffix) {
			stored, _ := parseSequence(e.Value) // A corrupt one counts nothing.
			byLane[key] = stored.Bytes
		}
	}
	return byLane, revision, err
}

// RevokeOldSessions ends the sessions of storage format 1, whose writes then cannot land.
// Only those have a lane 0.
func (c *Conn) RevokeOldSessions(ctx context.Context) error {
	return c.pages(ctx, Dir(SequenceDir), func(page *Page) error {
		for _, kv := range page.kvs {
			if kv.Lease == 0 || !bytes.HasSuffix(kv.Key, []byte("/0")) {
				continue
			}
			if err := c.revoke(ctx, clientv3.LeaseID(kv.Lease)); err != nil {
				return err
			}
		}
		return nil
	})
}
