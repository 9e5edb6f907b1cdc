package registry

import (
	"context"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/names"
)

// Announce replaces the node's registration.
func (s *Session) Announce(ctx context.Context, node NodeInfo) error {
	_, err := s.apply(ctx, change{ops: []op{s.announcement(node)}})
	return err
}

func (s *Session) announcement(node NodeInfo) op {
	node.Format = Format
	return op{putLeased, s.registration(s.id), encode(node)}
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
		changes = append(changes, change{ops: []op{{putLeased, declaredDir + s.id + "/" + strconv.Itoa(number), []byte(page)}}})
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

// DecodeNode reads a registration.
func DecodeNode(id string, e Entry) (NodeInfo, error) { return decode[NodeInfo](nodesDir+id, e) }

// Nodes reads the registrations, by ID.
func (s *Store) Nodes(ctx context.Context) (map[string]NodeInfo, error) {
	return s.registrations(ctx, nodesDir)
}

func (s *Store) registrations(ctx context.Context, dir string) (map[string]NodeInfo, error) {
	entries, err := s.listDir(ctx, dir)
	nodes := make(map[string]NodeInfo, len(entries))
	for key, e := range entries {
		// A node with a corrupt registration is still alive.
		nodes[key[len(dir):]], _ = decode[NodeInfo](key, e)
	}
	return nodes, err
}

// Leader returns the ID of the node that leads, or "". In a migrated namespace that
// node may have just gone.
func (s *Store) Leader(ctx context.Context) (string, error) {
	entries, err := s.get(ctx, leaderKey)
	value, _ := decode[leaderValue](leaderKey, entries[0])
	return value.Node, err
}

// Maintenance says that an operator has drained the nodes with one NodeID.
type Maintenance struct {
	Since time.Time `json:"since"`
}

// PutMaintenance drains the nodes with a NodeID; nil undrains them. It must go through a Guest.
func PutMaintenance(name string, m *Maintenance) Edit {
	o := op{kind: remove, key: maintenanceDir + names.Escape(name)}
	if m != nil {
		o = op{put, o.key, encode(m)}
	}
	return Edit{change{ops: []op{o}}}
}

// Maintenances reads which NodeIDs are drained.
func (s *Store) Maintenances(ctx context.Context) (map[string]Maintenance, error) {
	all := map[string]Maintenance{}
	return all, s.scan(ctx, maintenanceDir, func(key string, e Entry) {
		all[names.Unescape(key[len(maintenanceDir):])], _ = decode[Maintenance](key, e)
	})
}

// Plans calls each with every job's plan.
func (s *Store) Plans(ctx context.Context, each func(name string, plan Plan)) error {
	return s.scan(ctx, planDir, func(key string, e Entry) { each(names.Unescape(key[len(planDir):]), DecodePlan(e)) })
}
