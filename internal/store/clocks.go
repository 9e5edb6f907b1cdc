package store

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// timeRequestKey asks the nodes that show their clocks to do so now. It sorts among the
// keys that every node watches.
const timeRequestKey = "pulse"

// Pulse is a reading of a node's wall clock.
type Pulse struct {
	Wall time.Time `json:"wall"`
	// MaxAge is how old the reading can get: by then the node has replaced it, or its
	// lease has ended. Nodes of format 1 leave it out, and answer no request.
	MaxAge time.Duration `json:"maxAge,omitempty"`
	// Distrusted means that the node takes no work, as its clock disagrees with its peers'.
	Distrusted bool `json:"distrusted,omitempty"`

	// Seen is when a watch delivered it, and Revision is set by Store.Pulses.
	Seen     time.Time `json:"-"`
	Revision int64     `json:"-"`
}

// Pulse shows the node's wall clock. It makes one try, since a reading that arrives late is wrong.
func (s *Session) Pulse(ctx context.Context, pulse Pulse) error {
	return s.tryOnce(ctx, op{putLeased, pulseDir + s.id, encode(pulse)})
}

// RemovePulse withdraws a reading that the node will not keep up to date. It makes one
// try, since a repeat could remove a later one.
func (s *Session) RemovePulse(ctx context.Context) error {
	return s.tryOnce(ctx, op{kind: remove, key: pulseDir + s.id})
}

func (s *Session) tryOnce(ctx context.Context, o op) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return s.store.do(ctx, o, s.lease())
}

// do makes one write, and does not repeat it unless a learner refused it.
func (s *Store) do(ctx context.Context, o op, lease clientv3.LeaseID) error {
	_, err := pastLearner(s.client, func() (clientv3.OpResponse, error) { return s.client.Do(ctx, o.etcd(s.prefix, lease)) })
	return err
}

// Pulses reads the latest clock readings of the working nodes that answer requests.
func (s *Store) Pulses(ctx context.Context) (pulses []Pulse, _ error) {
	err := s.scan(ctx, pulseDir, func(key string, e Entry) {
		if pulse, err := decode[Pulse](key, e); err == nil && pulse.MaxAge > 0 && !pulse.Distrusted {
			pulse.Revision = e.Revision
			pulses = append(pulses, pulse)
		}
	})
	return pulses, err
}

func timeRequest() change { return change{ops: []op{{putLeased, timeRequestKey, []byte("{}")}}} }

// RequestTime asks for new pulses.
func (s *Session) RequestTime(ctx context.Context) error {
	_, err := s.apply(ctx, timeRequest())
	return err
}

// RequestTime asks for new pulses, and returns the revision at which it did.
func (g *Guest) RequestTime(ctx context.Context) (int64, error) {
	revisions, err := g.apply(ctx, 1, func(int) change { return timeRequest() })
	if err != nil {
		return 0, err
	}
	return revisions[0], nil
}
