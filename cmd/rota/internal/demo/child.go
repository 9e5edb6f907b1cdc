package demo

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/embedded"
	"github.com/rota/rota/job"
)

const etcdRole = "etcd"

// Child is the main function of a process that Run started. It returns when its
// standard input closes.
func Child(args []string) error {
	// Otherwise a report to a demo that was killed would end the child before it tidies up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	switch {
	case len(args) == 1 && args[0] == etcdRole:
		return serveEtcd(ctx)
	case len(args) == 2:
		return serveReplica(ctx, args[0], args[1])
	}
	return errors.New("only the demo itself runs this command")
}

func serveEtcd(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "rota-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	// The data dies with the process, so syncing it would only let a slow disk delay the demo.
	server, err := embedded.Start(embedded.Config{Dir: dir, NoSync: true})
	if err != nil {
		return err
	}
	defer server.Close()
	report{Endpoint: server.Endpoint()}.send()
	<-ctx.Done()
	return nil
}

func serveReplica(ctx context.Context, name, endpoint string) error {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	node, err := rota.NewNode(etcd, rota.Config{Namespace: namespace, NodeID: name, LeaseTTL: leaseTTL, Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	spec := job.Spec{Name: "settle", Schedule: "* * * * * ?", ShardParams: cities, CatchUp: job.CatchUpAll}
	if err := node.Register(spec, settle); err != nil {
		return err
	}
	// The node is never drained: when ctx ends etcd is going too, and the process just exits.
	failed := make(chan error, 1)
	go func() { failed <- node.Run(context.Background()) }()
	var reported replicaState
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-tick:
		}
		health := node.Health()
		if now := (replicaState{Leader: health.Leader, Shards: health.Shards}); now != reported {
			reported = now
			report{State: &now}.send()
		}
	}
}

// settle is the job's handler.
func settle(ctx context.Context, run job.Run) error {
	seen := runEvent{Shard: run.Shard, ScheduledAt: run.ScheduledAt, Recovered: run.Recovered}
	report{RunEvent: &seen}.send()
	select {
	case <-time.After(runDuration):
	case <-ctx.Done():
		return ctx.Err()
	}
	seen.Done = true
	report{RunEvent: &seen}.send()
	return nil
}
