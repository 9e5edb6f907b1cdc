package demo

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// stage holds the children and what they have reported. Only Run's goroutine
// uses it, but for counted, which the console reads.
type stage struct {
	childArgs []string
	screen    *screen
	children  map[string]*process
	reports   chan report
	readers   sync.WaitGroup

	endpoint string
	standing map[string]standing
	leader   string
	ledger   ledger
	// playing means that the table has begun, so changes are worth a line.
	playing bool
	victim  string
	crashed time.Time
	counted atomic.Bool
}

func newStage(childArgs []string, screen *screen) *stage {
	return &stage{
		childArgs: childArgs, screen: screen, children: map[string]*process{},
		reports: make(chan report), standing: map[string]standing{}, ledger: ledger{},
	}
}

// start runs Child with the name and arguments in a new process.
func (s *stage) start(name string, args ...string) error {
	p, err := startProcess(s.childArgs, name, args)
	if err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	s.children[name] = p
	s.readers.Go(func() { p.relay(s.reports) })
	return nil
}

// close returns once every child has ended and the data folder is gone.
func (s *stage) close() {
	for name, p := range s.children {
		if name == etcdRole {
			p.dismiss()
		} else {
			p.kill()
		}
	}
	go func() {
		s.readers.Wait()
		close(s.reports)
	}()
	for range s.reports {
	}
}

// await takes in reports until done is true or the deadline passes, and says which.
func (s *stage) await(ctx context.Context, deadline time.Time, done func() bool) (bool, error) {
	timeout := time.After(time.Until(deadline))
	for !done() {
		select {
		case r := <-s.reports:
			if err := s.take(r); err != nil {
				return false, err
			}
		case <-timeout:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return true, nil
}

// expect is await for something that the demo cannot do without.
func (s *stage) expect(ctx context.Context, failure string, done func() bool) error {
	ok, err := s.await(ctx, time.Now().Add(patience), done)
	if err == nil && !ok {
		return fmt.Errorf("%s within %v", failure, patience)
	}
	return err
}

func (s *stage) take(r report) error {
	switch {
	case r.exit != nil && r.from != s.victim:
		return fmt.Errorf("process %s ended unexpectedly: %w", r.from, r.exit)
	case r.Endpoint != "":
		s.endpoint = r.Endpoint
	case r.Standing != nil:
		s.standing[r.from] = *r.Standing
		if r.Standing.Leader && s.leader != r.from {
			if s.leader = r.from; s.playing {
				s.screen.note("%s is the new leader.", r.from)
			}
		}
	case r.Sighting != nil:
		s.ledger.add(r.from, *r.Sighting)
		if seen := r.Sighting; seen.Recovered && !seen.Done && s.victim != "" {
			s.screen.note("%s takes over %s after %.1fs, redoes %s and catches up.",
				r.from, cities[seen.Shard], time.Since(s.crashed).Seconds(), clock(seen.Fire))
		}
	}
	return nil
}
