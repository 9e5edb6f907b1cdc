// Package demo is `rota demo`: an etcd and some replicas, each a copy of this
// executable, and a script that kills one replica and adds another.
//
// Every child ends when its standard input closes, and the etcd child owns the
// data folder. So nothing is left behind, even after kill -9 of the demo itself.
package demo

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/rota/rota/console"
)

const (
	// MinDuration leaves room for start-up, a lease to expire and a replica to join.
	MinDuration = 10 * time.Second
	// minSeconds is how long the script must run, however slow the start was.
	minSeconds = 7

	namespace = "demo"
	// leaseTTL is the least that Rota allows, to keep the wait short.
	leaseTTL = 3 * time.Second
	// runDuration is how long a run takes: long enough for the kill to interrupt it.
	runDuration = 150 * time.Millisecond
	// stepTimeout limits the wait for a step that is normally quick.
	stepTimeout = 20 * time.Second
)

// cities are the job's shard parameters.
var cities = []string{"Berlin", "Cairo", "Lima", "Mumbai", "Seoul", "Sydney"}

// Config sets up a demo.
type Config struct {
	// Duration is at least MinDuration. The demo overruns it only on a machine
	// too busy to start in two seconds, or to wait for runs that are missing.
	Duration time.Duration
	// Stay keeps everything running after the count, until the context ends.
	Stay bool
	Out  io.Writer
	// Console, if set, serves a console that calls role for each request.
	Console func(endpoint, namespace string, role func() console.Role) (link string, stop func(), err error)
	// ChildArgs make this executable call Child with the arguments that follow.
	ChildArgs []string
}

// Run plays the demo. It returns an error if a run was lost.
func Run(ctx context.Context, config Config) error {
	end := time.Now().Add(config.Duration)
	s := newCluster(config.ChildArgs, newScreen(config.Out))
	defer s.close()
	if err := s.open(ctx, "A", "B", "C"); err != nil {
		return err
	}
	if config.Console != nil {
		link, stop, err := config.Console(s.endpoint, namespace, s.role)
		if err != nil {
			return err
		}
		defer stop()
		s.screen.console(link, config.Stay)
	}
	first := time.Now().Truncate(time.Second).Add(time.Second)
	due := expectedRuns{first: first, seconds: max(minSeconds, int(end.Sub(first)/time.Second)), shards: len(cities)}
	if err := s.play(ctx, due); err != nil {
		return err
	}
	if _, err := s.await(ctx, time.Now().Add(stepTimeout), func() bool { return s.ledger.totals(due).lost == 0 }); err != nil {
		return err
	}
	count := s.ledger.totals(due)
	s.screen.summary(due, count)
	if err := count.err(); err != nil || !config.Stay {
		return err
	}
	return s.stay(ctx)
}

// role makes the console read-only until the runs are counted, because a pause or a trigger would
// change the count.
func (s *cluster) role() console.Role {
	if s.counted.Load() {
		return console.Operator
	}
	return console.Viewer
}

// stay keeps the cluster running. The user may kill any replica.
func (s *cluster) stay(ctx context.Context) error {
	s.counted.Store(true)
	s.screen.line("\nThe replicas keep running until Ctrl-C. You can now control them from the console.")
	for {
		select {
		case <-ctx.Done():
			return nil
		case r := <-s.reports:
			if r.exit != nil && r.from == etcdRole {
				return s.handle(r)
			}
		}
	}
}

// open starts etcd and the replicas, and returns once they share the job evenly.
func (s *cluster) open(ctx context.Context, replicas ...string) error {
	s.screen.intro()
	if err := s.start(etcdRole); err != nil {
		return err
	}
	if err := s.expect(ctx, "etcd did not start", func() bool { return s.endpoint != "" }); err != nil {
		return err
	}
	s.screen.started("etcd", s.children[etcdRole].pid(), "on "+s.endpoint)
	for _, name := range replicas {
		if err := s.start(name, s.endpoint); err != nil {
			return err
		}
	}
	err := s.expect(ctx, "the replicas did not share the job", func() bool {
		for _, name := range replicas {
			if s.replicaState[name].Shards != len(cities)/len(replicas) {
				return false
			}
		}
		return s.leader != ""
	})
	if err != nil {
		return err
	}
	for _, name := range replicas {
		remark := ""
		if name == s.leader {
			remark = "leader: it decides who runs which shard"
		}
		s.screen.started("replica "+name, s.children[name].pid(), remark)
	}
	return nil
}

// play shows each scheduled time as a row, with the crash and the join between them.
func (s *cluster) play(ctx context.Context, due expectedRuns) error {
	crashAt := due.seconds / 5
	joinAt := max(crashAt+int(leaseTTL/time.Second)+1, due.seconds*3/5)
	s.screen.header()
	s.tableStarted = true
	for n := range due.seconds {
		scheduledAt := due.scheduledAt(n)
		// The row goes out as soon as it is full, which lets the crash come in mid-run.
		_, err := s.await(ctx, scheduledAt.Add(700*time.Millisecond), func() bool { return s.ledger.allStarted(scheduledAt, due.shards) })
		if err != nil {
			return err
		}
		s.screen.row(scheduledAt, s.ledger.runners(scheduledAt, due.shards))
		switch n {
		case crashAt:
			err = s.crash()
		case joinAt:
			err = s.join("D")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *cluster) crash() error {
	if s.leader == "" {
		return errors.New("no replica is the leader")
	}
	s.killed, s.crashed = s.leader, time.Now()
	s.children[s.killed].kill()
	s.screen.alarm("kill -9 %s, the leader, in the middle of its runs.", s.killed)
	s.screen.note("Its shards wait for its %v lease to expire. The others keep running.", leaseTTL)
	return nil
}

func (s *cluster) join(name string) error {
	s.screen.note("Replica %s joins. Only its share moves, and no run is interrupted.", name)
	return s.start(name, s.endpoint)
}
