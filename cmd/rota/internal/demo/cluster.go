package demo

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// cluster holds the children and what they have reported. Only Run's goroutine uses it, except for
// counted, which the console reads.
type cluster struct {
	childArgs []string
	screen    *screen
	children  map[string]*process
	reports   chan report
	readers   sync.WaitGroup

	endpoint     string
	replicaState map[string]replicaState
	leader       string
	ledger       ledger
	// tableStarted means that the table has begun, so changes are printed.
	tableStarted bool
	killed       string
	crashed      time.Time
	counted      atomic.Bool
}

func newCluster(childArgs []string, screen *screen) *cluster {
	return &cluster{
		childArgs: childArgs, screen: screen, children: map[string]*process{},
		reports: make(chan report), replicaState: map[string]replicaState{}, ledger: ledger{},
	}
}

// start runs Child with the name and arguments in a new process.
func (s *cluster) start(name string, args ...string) error {
	p, err := startProcess(s.childArgs, name, args)
	if err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	s.children[name] = p
	s.readers.Go(func() { p.relay(s.reports) })
	return nil
}

// close returns once every child has ended and the data folder is gone.
func (s *cluster) close() {
	for name, p := range s.children {
		if name == etcdRole {
			p.askToStop()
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
func (s *cluster) await(ctx context.Context, deadline time.Time, done func() bool) (bool, error) {
	timeout := time.After(time.Until(deadline))
	for !done() {
		select {
		case r := <-s.reports:
			if err := s.handle(r); err != nil {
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
func (s *cluster) expect(ctx context.Context, failure string, done func() bool) error {
	ok, err := s.await(ctx, time.Now().Add(stepTimeout), done)
	if err == nil && !ok {
		return fmt.Errorf("%s within %v", failure, stepTimeout)
	}
	return err
}

func (s *cluster) handle(r report) error {
	switch {
	case r.exit != nil && r.from != s.killed:
		return fmt.Errorf("process %s ended unexpectedly: %w", r.from, r.exit)
	case r.Endpoint != "":
		s.endpoint = r.Endpoint
	case r.State != nil:
		s.replicaState[r.from] = *r.State
		if r.State.Leader && s.leader != r.from {
			s.leader = r.from
			if s.tableStarted {
				s.screen.note("%s is the new leader.", r.from)
			}
		}
	case r.RunEvent != nil:
		s.ledger.add(r.from, *r.RunEvent)
		if seen := r.RunEvent; seen.Recovered && !seen.Done && s.killed != "" {
			s.screen.note("%s takes over %s after %.1fs, redoes %s and catches up.",
				r.from, cities[seen.Shard], time.Since(s.crashed).Seconds(), clock(seen.ScheduledAt))
		}
	}
	return nil
}
