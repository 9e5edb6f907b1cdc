package store

import (
	"strings"
	"time"

	"github.com/rota/rota/internal/names"
)

// Update holds the latest entry of each key that changed; a deleted key has the
// zero Entry. All of it is as of one revision.
type Update struct {
	Revision int64
	// Relisted means that signals may have been missed.
	Relisted bool
	// Restored means that etcd's revision has gone back since the last update.
	Restored bool
	// Live means that the watch has spoken, and so delivers without delay.
	Live bool

	Jobs, Plans, Nodes map[string]Entry
	Orders             map[ShardID]Entry
	Pages              map[PageID]Entry
	Requests           map[RequestID]Entry
	// Maintenance is by NodeID, and States by job.
	Maintenance, States map[string]Entry
	Receipts            map[ReceiptID]Entry
	// Leader is nil if the key did not change.
	Leader *Entry

	// These are signals: they are seen live or not at all.
	Released              map[ShardID]struct{}
	Pulses                map[string]Pulse
	Pinged, TimeRequested bool
}

func (u *Update) note(key string, e Entry) {
	rest := key[strings.IndexByte(key, '/')+1:]
	switch key[:len(key)-len(rest)] {
	case jobsDir:
		set(&u.Jobs, names.Unescape(rest), e)
	case planDir:
		set(&u.Plans, names.Unescape(rest), e)
	case nodesDir:
		set(&u.Nodes, rest, e)
	case ordersDir:
		if job, index, ok := splitNumber[int](rest); ok {
			set(&u.Orders, ShardID{job, index}, e)
		}
	case declaredDir:
		if node, page, ok := splitNumber[int](rest); ok {
			set(&u.Pages, PageID{node, page}, e)
		}
	case pendingDir:
		if job, id, ok := splitNumber[int64](rest); ok {
			set(&u.Requests, RequestID{job, id}, e)
		}
	case maintenanceDir:
		set(&u.Maintenance, names.Unescape(rest), e)
	case flowDir:
		u.noteFlow(rest, e)
	case "":
		if key == leaderKey {
			u.Leader = new(e)
		}
	}
}

func (u *Update) signal(key string, e Entry, now time.Time) {
	if key == pingKey {
		u.Pinged = true
	} else if key == timeRequestKey {
		u.TimeRequested = u.TimeRequested || e.Exists()
	} else if key == releasedKey {
		// A corrupt signal names no shard.
		ids, _ := decode[[]ShardID](key, e)
		for _, id := range ids {
			set(&u.Released, id, struct{}{})
		}
	} else if node, ok := strings.CutPrefix(key, pulseDir); ok {
		if pulse, err := decode[Pulse](key, e); err == nil {
			pulse.Seen = now
			set(&u.Pulses, node, pulse)
		}
	}
}

func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
