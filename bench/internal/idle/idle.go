// Package idle measures what nodes cost etcd while they have nothing to run.
package idle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// Options sizes the benchmark.
type Options struct {
	Nodes, Members int
	Window         time.Duration
}

// Run prints a row with no password, and one with.
func Run(ctx context.Context, out io.Writer, o Options) error {
	table := measure.NewTable(out, "Idle nodes", fmt.Sprintf("The nodes start at once in one process, each with its own client. "+
		"They share an empty queue, and a job that is not due and has a shard for each. Passwords have etcd's default bcrypt cost. "+
		"CPU is the sum over %d member(s), as a share of one core over %v.", o.Members, o.Window),
		"Nodes", "Password", "All at work after", "etcd's CPU", "Logins while idle", "Leases lost")
	for _, row := range []struct {
		password string
		setup    etcdtest.Setup
	}{{"no", nil}, {"yes", etcdtest.Setup{etcdtest.PrefixUser}}} {
		cells, err := trial(ctx, row.setup, o)
		if err != nil {
			return err
		}
		table.Row(o.Nodes, row.password, measure.Seconds(cells.started), measure.Cores(cells.cpu, o.Window), cells.logins, cells.lapses)
	}
	return nil
}

type result struct {
	started, cpu   time.Duration
	logins, lapses int
}

// fleet is the nodes of one trial.
type fleet struct {
	etcd    *etcdtest.Cluster
	link    etcdtest.Link
	lapses  atomic.Int64
	running sync.WaitGroup
}

func trial(ctx context.Context, setup etcdtest.Setup, o Options) (r result, _ error) {
	etcd, err := setup.Start(o.Members)
	if err != nil {
		return r, err
	}
	defer etcd.Close()
	f := &fleet{etcd: etcd}
	defer f.running.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	began, nodes := time.Now(), make([]atomic.Pointer[rota.Node], o.Nodes)
	for i := range nodes {
		f.running.Go(func() { stop(f.runNode(ctx, o.Nodes, nodes[i].Store)) })
	}
	err = measure.Poll(ctx, 50*time.Millisecond, 2*time.Minute, func() (bool, error) {
		for i := range nodes {
			if node := nodes[i].Load(); node == nil || node.Health().Shards == 0 {
				return false, nil
			}
		}
		return true, nil
	})
	if err != nil {
		return r, fmt.Errorf("wait for every node to own a shard: %w", cmp.Or(context.Cause(ctx), err))
	}
	r.started = time.Since(began)
	// The last partitions are still moving, and their owners log in to watch them.
	if err := measure.SleepUntil(ctx, time.Now().Add(o.Window/4)); err != nil {
		return r, context.Cause(ctx)
	}
	logins := f.link.Logins.Load()
	r.cpu, err = f.etcdCPU(ctx, o.Window)
	r.logins, r.lapses = int(f.link.Logins.Load()-logins), int(f.lapses.Load())
	return r, err
}

// runNode hands its node to made, and runs it until ctx ends.
func (f *fleet) runNode(ctx context.Context, shards int, made func(*rota.Node)) error {
	client, err := f.etcd.Setup.Dial(f.etcd.Endpoints(), f.link.Options()...)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	node, err := rota.NewNode(client, rota.Config{Logger: zap.NewNop(), OnEvent: func(e job.Event) {
		if e.Kind == job.LeaseLost {
			f.lapses.Add(1)
		}
	}})
	if err != nil {
		return err
	}
	nothing := func(context.Context, job.Run) error { return nil }
	if err := errors.Join(
		node.Register(job.Spec{Name: "yearly", Schedule: "@yearly", Shards: shards}, nothing),
		node.RegisterQueue(job.Queue{Name: "empty"}, nothing),
	); err != nil {
		return err
	}
	made(node)
	return node.Run(ctx)
}

// etcdCPU waits out a window, and returns the CPU time that the members used in it.
func (f *fleet) etcdCPU(ctx context.Context, window time.Duration) (time.Duration, error) {
	var pids []int
	for _, m := range f.etcd.Members {
		pids = append(pids, m.Process().Pid)
	}
	before, err := measure.UsageOf(pids...)
	if err != nil {
		return 0, err
	}
	if err := measure.SleepUntil(ctx, time.Now().Add(window)); err != nil {
		return 0, context.Cause(ctx)
	}
	after, err := measure.UsageOf(pids...)
	return after.CPU - before.CPU, err
}
