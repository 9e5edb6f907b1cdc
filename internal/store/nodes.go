package store

import (
	"context"
	"time"

	"github.com/rota/rota/internal/names"
)

// NodeInfo is a node's registration.
type NodeInfo struct {
	Name   string            `json:"name"`
	Host   string            `json:"host"`
	PID    int               `json:"pid"`
	Build  string            `json:"build"`
	Weight int               `json:"weight"`
	Labels map[string]string `json:"labels,omitempty"`
	// Pages is how many pages of declarations follow the registration. The
	// leader leaves the node out until it has seen that many.
	Pages int `json:"pages"`
	// Started is when the node joined.
	Started time.Time `json:"started,omitzero"`
	// Draining, if set, says why the node takes no shards.
	Draining string `json:"draining,omitempty"`
	// ClockRefused means that it joined with a clock that disagrees with the working nodes'.
	ClockRefused bool `json:"clockRefused,omitempty"`
	// Format is the storage format of the node's build. The session sets it; format 1 left it out.
	Format int `json:"format,omitempty"`
}

func (n NodeInfo) registration() []byte {
	n.Format = Format
	return encode(n)
}

// Announce replaces the node's registration.
func (s *Session) Announce(ctx context.Context, node NodeInfo) error {
	return s.Session.Announce(ctx, node.registration())
}

// DecodeNode reads a registration.
func DecodeNode(id string, e Entry) (NodeInfo, error) { return decode[NodeInfo](NodeKey(id), e) }

// Nodes reads the registrations, by ID.
func (s *Store) Nodes(ctx context.Context) (map[string]NodeInfo, error) {
	return s.registrations(ctx, nodesDir)
}

// Standbys reads the registrations of the nodes that wait for a migration, by ID.
func (s *Store) Standbys(ctx context.Context) (map[string]NodeInfo, error) {
	return s.registrations(ctx, standbyDir)
}

func (s *Store) registrations(ctx context.Context, dir string) (map[string]NodeInfo, error) {
	entries, err := s.list(ctx, dir)
	nodes := make(map[string]NodeInfo, len(entries))
	for key, e := range entries {
		// A node with a corrupt registration is still alive.
		nodes[key[len(dir):]], _ = decode[NodeInfo](key, e)
	}
	return nodes, err
}

// Maintenance says that an operator has drained the nodes with one NodeID.
type Maintenance struct {
	Since time.Time `json:"since"`
}

// PutMaintenance drains the nodes with a NodeID; nil undrains them. It must go through a client session.
func PutMaintenance(name string, m *Maintenance) Edit {
	return edit(putOrDelete(maintenanceDir+names.Escape(name), m, m != nil))
}

// Maintenances reads which NodeIDs are drained.
func (s *Store) Maintenances(ctx context.Context) (map[string]Maintenance, error) {
	all := map[string]Maintenance{}
	return all, s.scan(ctx, maintenanceDir, func(key string, e Entry) {
		all[names.Unescape(key[len(maintenanceDir):])], _ = decode[Maintenance](key, e)
	})
}
