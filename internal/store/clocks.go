package store

import (
	"context"
	"time"

	"github.com/rota/rota/registry"
)

// ClockSample is a sample of a node's wall clock.
type ClockSample struct {
	Wall time.Time `json:"wall"`
	// MaxAge is how old the sample can get: by then the node has replaced it, or its
	// lease has ended. Nodes of format 1 leave it out, and answer no request.
	MaxAge time.Duration `json:"maxAge,omitempty"`
	// Distrusted means that the node takes no work, as its clock disagrees with its peers'.
	Distrusted bool `json:"distrusted,omitempty"`

	// Seen is when a watch delivered it. Revision is set only by a read.
	Seen     time.Time `json:"-"`
	Revision int64     `json:"-"`
}

// PutClockSample stores a sample of the node's clock. It makes one try, since a sample that arrives late is wrong.
func (s *Session) PutClockSample(ctx context.Context, sample ClockSample) error {
	return s.WriteOnce(ctx, putLeased(clockSamplesDir+s.ID(), sample))
}

// RemoveClockSample removes a sample that the node will not keep up to date. It makes one
// try, since a repeat could remove a later one.
func (s *Session) RemoveClockSample(ctx context.Context) error {
	return s.WriteOnce(ctx, registry.Delete(clockSamplesDir+s.ID()))
}

// ClockSamples reads the latest clock samples of the working nodes that answer requests.
func (s *Store) ClockSamples(ctx context.Context) (samples []ClockSample, _ error) {
	err := s.scan(ctx, clockSamplesDir, func(key string, e Entry) {
		if sample, err := decode[ClockSample](key, e); err == nil && sample.MaxAge > 0 && !sample.Distrusted {
			sample.Revision = e.Revision
			samples = append(samples, sample)
		}
	})
	return samples, err
}

func timeRequest() registry.Op { return putLeased(timeRequestKey, struct{}{}) }

// RequestTime asks the nodes that store clock samples to store new ones now.
func (s *Session) RequestTime(ctx context.Context) error { return s.apply(ctx, timeRequest()) }

// RequestTime is Session.RequestTime, and returns the revision at which it asked.
func (c *ClientSession) RequestTime(ctx context.Context) (int64, error) {
	revisions, err := c.ApplyEach(ctx, []Edit{edit(timeRequest())})
	if err != nil {
		return 0, err
	}
	return revisions[0], nil
}
