package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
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
//
// A page that is too large is stored without its largest specs, whose jobs get a Refusal.
func (s *Session) Declare(ctx context.Context, pages map[int]string) error {
	for len(pages) > 0 {
		numbers, sent := slices.Collect(maps.Keys(pages)), pages
		p := s.submit(0, len(numbers), func(i int) change {
			return change{ops: []op{{putLeased, declaredDir + s.id + "/" + strconv.Itoa(numbers[i]), []byte(sent[numbers[i]])}}}
		})
		if err := s.wait(ctx, p.done); err != nil {
			return err
		}
		pages = nil
		for i, number := range numbers {
			var specs map[string]json.RawMessage
			if !p.tooLarge[i] || json.Unmarshal([]byte(sent[number]), &specs) != nil || len(specs) == 0 {
				continue
			}
			largest := slices.MaxFunc(slices.Collect(maps.Keys(specs)), func(a, b string) int { return len(specs[a]) - len(specs[b]) })
			s.noteRefusal(largest, fmt.Sprintf("its spec cannot be declared: %v (%d KiB)", ErrTooLarge, len(specs[largest])>>10))
			delete(specs, largest)
			set(&pages, number, string(encode(specs)))
		}
	}
	return nil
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
