package node

import (
	"encoding/json"
	"time"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/shard"
	"github.com/rota/rota/job"
)

// Register declares a job or a queue, whose spec is valid and has its defaults.
func (n *Node) Register(spec jobstate.Spec, handler job.Handler) error {
	d := shard.Declaration{Kind: spec.Kind(), Handler: handler, Partitions: spec.Shards, Workers: spec.MaxPerNode}
	encoded, err := json.Marshal(spec)
	if err == nil && d.Kind == jobstate.Broadcast {
		d.Unstored, err = n.parseUnstored(encoded)
	}
	if err == nil {
		err = d.Conflict(n.stored(spec.Name))
	}
	if err == nil {
		err = n.catalog.add(spec, encoded, d)
	}
	if err != nil {
		return refusal(spec.Name, d, err)
	}
	n.redeclared(spec.Name)
	return nil
}

// parseUnstored returns a job as it would be if it were created now.
func (n *Node) parseUnstored(spec json.RawMessage) (*jobstate.Parsed, error) {
	j, err := jobstate.DecodeDeclared(spec)
	if err != nil {
		return nil, err
	}
	j.Timeline, j.Revision = jobstate.NewTimeline(j.Spec.Paused, n.host.Clock.Read().Wall), shard.Unstored
	return j.Parse(n.host.Namespace)
}

func refusal(name string, d shard.Declaration, err error) error {
	if d.Kind == jobstate.Queue {
		return errkind.Invalidf("queue %q: %w", name, err)
	}
	return errkind.Invalidf("job %q: %w", name, err)
}

// checkCatalog looks for a conflict with etcd in all that was registered before etcd was read.
func (n *Node) checkCatalog() error {
	for _, name := range n.shards.Jobs() {
		if d := n.catalog.declaration(name); d.Handler != nil {
			if err := d.Conflict(n.stored(name)); err != nil {
				return refusal(name, d, err)
			}
		}
	}
	return nil
}

// Unregister withdraws a job, and reports whether it was declared.
func (n *Node) Unregister(name string) bool {
	if !n.catalog.remove(name) {
		return false
	}
	session := n.host.Permit().Session
	if session == nil {
		n.redeclared(name)
		return true
	}
	// It waits for etcd, or a deletion that follows could find the job declared and create it again.
	stored := n.catalog.whenStored()
	n.redeclared(name)
	select {
	case <-stored:
	case <-session.Context().Done():
	case <-time.After(5 * time.Second):
	}
	return true
}

func (n *Node) redeclared(name string) {
	if permit := n.host.Permit(); permit.Session != nil || permit.BroadcastsReady {
		n.shards.Refresh(name)
	}
	n.watcher.changed.Raise()
}
