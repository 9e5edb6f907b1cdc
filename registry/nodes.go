package registry

import (
	"context"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Announce replaces the node's registration.
func (s *Session) Announce(ctx context.Context, node NodeInfo) error {
	_, err := s.apply(ctx, change{ops: []op{{putLeased, nodesDir + s.id, encode(node)}}})
	return err
}

// PageID names one page of one node's declarations.
type PageID struct {
	Node string
	Page int
}

// Declare stores pages of declarations, by number. Each is a JSON object from
// job name to spec: one value could not hold them all, and one key each would
// make a large fleet's registry many times larger.
func (s *Session) Declare(ctx context.Context, pages map[int]string) error {
	changes := make([]change, 0, len(pages))
	for number, page := range pages {
		changes = append(changes, change{ops: []op{{putLeased, declaredDir + s.id + "/" + strconv.Itoa(number), page}}})
	}
	_, err := s.apply(ctx, changes...)
	return err
}

// LastDeclared returns the revision of the newest page, which a cache must reach
// to know of every withdrawal so far.
func (s *Store) LastDeclared(ctx context.Context) (int64, error) {
	resp, err := s.txn(ctx, listing, clientv3.OpGet(s.prefix+declaredDir, append(clientv3.WithLastRev(), clientv3.WithKeysOnly())...))
	if err != nil {
		return 0, err
	}
	return entryAt(resp, 0).Revision, nil
}

// Pulse is a reading of a peer's wall clock.
type Pulse struct {
	Wall time.Time `json:"wall"`
	// Seen is when it arrived here.
	Seen time.Time `json:"-"`
}

// Pulse shows the node's wall clock to its peers. It makes one try, since a
// reading that arrives late is wrong.
func (s *Session) Pulse(ctx context.Context, wall time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := s.store.client.Do(ctx, op{putLeased, pulseDir + s.id, encode(Pulse{Wall: wall})}.etcd(s.store.prefix, s.lease()))
	return err
}

// DecodeNode reads a registration.
func DecodeNode(id string, e Entry) (NodeInfo, error) { return decode[NodeInfo](nodesDir+id, e) }

// Nodes reads the registrations, by ID.
func (s *Store) Nodes(ctx context.Context) (map[string]NodeInfo, error) {
	entries, err := s.listDir(ctx, nodesDir)
	nodes := make(map[string]NodeInfo, len(entries))
	for key, e := range entries {
		// A node with a corrupt registration is still alive.
		nodes[key[len(nodesDir):]], _ = decode[NodeInfo](key, e)
	}
	return nodes, err
}
