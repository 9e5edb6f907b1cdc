package rota_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/clustertest"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

func TestMain(m *testing.M) {
	os.Exit(clustertest.Main(m, 1))
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// startNode runs a node against the tests' etcd, until stop is called.
func startNode(config rota.Config) (node *rota.Node, client *rota.Client, stop func()) {
	etcd, err := etcdtest.Dial(clustertest.Shared().Endpoints())
	check(err)
	config.Namespace, config.Logger = clustertest.NewNamespace(), zap.NewNop()
	node, err = rota.NewNode(etcd, config)
	check(err)
	client, err = rota.NewClient(etcd, config.Namespace)
	check(err)

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- node.Run(ctx) }()
	return node, client, func() {
		cancel()
		check(errors.Join(<-done, etcd.Close()))
	}
}

// A time that has passed is still owed its run, so these examples need not wait.
const newYear = "@at 2020-01-01T00:00:00Z"

func ExampleNode_Register() {
	node, _, stop := startNode(rota.Config{})
	defer stop()

	settled := []chan string{make(chan string), make(chan string)}
	check(node.Register(job.Spec{Name: "settle", Schedule: newYear, ShardParams: []string{"beijing", "shanghai"}},
		func(_ context.Context, run job.Run) error {
			settled[run.Shard] <- fmt.Sprintf("shard %d of %d settles %s", run.Shard, run.Shards, run.ShardParam)
			return nil
		}))
	fmt.Println(<-settled[0])
	fmt.Println(<-settled[1])
	// Output:
	// shard 0 of 2 settles beijing
	// shard 1 of 2 settles shanghai
}

func ExampleNode_Unregister() {
	node, _, stop := startNode(rota.Config{})
	defer stop()

	check(node.Register(job.Spec{Name: "trial", Schedule: "@daily"}, func(context.Context, job.Run) error { return nil }))
	fmt.Println(node.Unregister("trial"))
	fmt.Println(node.Unregister("trial"))
	// Output:
	// <nil>
	// job "trial": not found
}

func Example_retriesAndCheckpoints() {
	node, _, stop := startNode(rota.Config{})
	defer stop()

	done := make(chan struct{})
	check(node.Register(job.Spec{Name: "export", Schedule: newYear, Retries: 3, Backoff: job.Backoff{Min: 10 * time.Millisecond}},
		func(ctx context.Context, run job.Run) error {
			page, _ := strconv.Atoi(run.Checkpoint)
			for ; page < 3; page++ {
				if page == 2 && run.Attempt == 1 {
					return errors.New("connection reset")
				}
				fmt.Println("attempt", run.Attempt, "exports page", page)
				if err := job.SaveCheckpoint(ctx, strconv.Itoa(page+1)); err != nil {
					return err
				}
			}
			close(done)
			return nil
		}))
	<-done
	// Output:
	// attempt 1 exports page 0
	// attempt 1 exports page 1
	// attempt 2 exports page 2
}

func Example_cancellation() {
	node, client, stop := startNode(rota.Config{})
	defer stop()

	started, causes := make(chan struct{}, 1), make(chan error, 1)
	wait := func(ctx context.Context, _ job.Run) error {
		started <- struct{}{}
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return ctx.Err()
	}
	check(node.Register(job.Spec{Name: "slow", Schedule: newYear, Timeout: 10 * time.Millisecond}, wait))
	<-started
	fmt.Println(<-causes)

	check(node.Register(job.Spec{Name: "endless", Schedule: newYear}, wait))
	<-started
	check(client.KillRun(context.Background(), "endless", 0))
	fmt.Println(<-causes)
	// Output:
	// attempt timed out
	// run was killed by an operator
}

func Example_cancelOverrun() {
	node, _, stop := startNode(rota.Config{DrainTimeout: time.Millisecond})
	defer stop()

	causes := make(chan error, 1)
	check(node.Register(job.Spec{Name: "refresh", Schedule: "@every 50ms", CancelOverrun: true},
		func(ctx context.Context, _ job.Run) error {
			<-ctx.Done()
			select {
			case causes <- context.Cause(ctx):
			default:
			}
			return ctx.Err()
		}))
	fmt.Println(<-causes)
	// Output: run was cancelled because the next run is due
}

func Example_catchUp() {
	var away atomic.Int64 // Stands in for an outage.
	node, _, stop := startNode(rota.Config{Now: func() time.Time {
		return time.Date(2030, 1, 1+int(away.Load()), 12, 0, 0, 0, time.UTC)
	}})
	defer stop()

	runs := make(chan job.Run)
	check(node.Register(job.Spec{Name: "settle", Schedule: "@daily", CatchUp: job.CatchUpOnce}, func(_ context.Context, run job.Run) error {
		runs <- run
		return nil
	}))
	for node.Health().Shards == 0 {
		time.Sleep(time.Millisecond)
	}
	away.Store(3)
	run := <-runs
	fmt.Println(run.Since.Format("Jan 2"), "to", run.ScheduledAt.Format("Jan 2"), "with", run.Folded, "fires folded in")
	// Output: Jan 1 to Jan 4 with 2 fires folded in
}

func Example_maxLateness() {
	skipped := make(chan job.Event, 1)
	node, _, stop := startNode(rota.Config{OnEvent: func(e job.Event) {
		if e.Kind == job.Skipped {
			skipped <- e
		}
	}})
	defer stop()

	check(node.Register(job.Spec{Name: "greet", Schedule: newYear, MaxLateness: time.Hour},
		func(context.Context, job.Run) error { return nil }))
	e := <-skipped
	fmt.Println(e.Run.Job, e.Fires, e.Reason)
	// Output: greet 1 later than the maximum lateness
}

func Example_atMostOnce() {
	node, client, stop := startNode(rota.Config{})
	defer stop()

	states := make(chan rota.ShardState)
	check(node.Register(job.Spec{Name: "wire", Schedule: newYear, AtMostOnce: true}, func(ctx context.Context, _ job.Run) error {
		status, err := client.Job(ctx, "wire")
		check(err)
		states <- status.Shards[0].State
		return nil
	}))
	fmt.Println("as the handler starts, etcd already says:", <-states)
	// Output: as the handler starts, etcd already says: running
}

func Example_maxPerNodeAndJitter() {
	node, _, stop := startNode(rota.Config{})
	defer stop()

	seen := make(chan string)
	check(node.Register(job.Spec{Name: "reindex", Schedule: newYear, Shards: 3, MaxPerNode: 1, Jitter: time.Minute},
		func(_ context.Context, run job.Run) error {
			seen <- fmt.Sprint(node.Health().Running, " running, scheduled at ", run.ScheduledAt.Format(time.TimeOnly))
			return nil
		}))
	for range 3 {
		fmt.Println(<-seen)
	}
	// Output:
	// 1 running, scheduled at 00:00:00
	// 1 running, scheduled at 00:00:00
	// 1 running, scheduled at 00:00:00
}

func Example_middleware() {
	errs := make(chan error)
	report := func(next job.Handler) job.Handler {
		return func(ctx context.Context, run job.Run) error {
			err := next(ctx, run)
			errs <- fmt.Errorf("%s: %w", run.Job, err)
			return err
		}
	}
	node, _, stop := startNode(rota.Config{Middleware: []job.Middleware{report}})
	defer stop()

	check(node.Register(job.Spec{Name: "settle", Schedule: newYear}, func(context.Context, job.Run) error {
		return errors.New("the ledger is closed")
	}))
	fmt.Println(<-errs)
	// Output: settle: the ledger is closed
}

func ExampleNode_RegisterQueue() {
	node, client, stop := startNode(rota.Config{})
	defer stop()

	expired := make(chan string)
	check(node.RegisterQueue(job.Queue{Name: "cancel-unpaid"}, func(_ context.Context, run job.Run) error {
		expired <- run.TaskID
		return nil
	}))
	for node.Health().Shards == 0 { // The queue exists once the node has joined.
		time.Sleep(time.Millisecond)
	}

	ctx := context.Background()
	check(client.PutTask(ctx, "cancel-unpaid", job.Task{ID: "order-7", At: time.Now().Add(30 * time.Minute)}))
	check(client.PutTask(ctx, "cancel-unpaid", job.Task{ID: "order-8", At: time.Now().Add(30 * time.Millisecond)}))
	fmt.Println("order-7 is paid:", client.CancelTask(ctx, "cancel-unpaid", "order-7"))
	fmt.Println(<-expired, "is not")
	// Output:
	// order-7 is paid: <nil>
	// order-8 is not
}
