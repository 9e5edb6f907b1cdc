package docs

import (
	"context"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/sharding"
)

// This file only has to compile. These stand for the reader's own code.
var (
	ctx                context.Context
	etcd               *clientv3.Client
	node               *rota.Node
	launch, retirement time.Time

	settle       func(ctx context.Context, region string, since, until time.Time) error
	settleShard  func(context.Context, job.Run) (string, error)
	sendReport   func(context.Context, time.Time, []job.Result) error
	exportPage   func(ctx context.Context, cursor string) (next string, done bool, err error)
	cancelOrder  func(ctx context.Context, id string) error
	listFiles    func(since, until time.Time) []string
	refreshCache job.Handler
)

var _ = []job.Handler{export, split}

func _() error {
	etcdClient, err := clientv3.New(clientv3.Config{Endpoints: []string{"127.0.0.1:2379"}}) // go.etcd.io/etcd/client/v3
	node, err := rota.NewNode(etcdClient, rota.Config{Namespace: "billing"})

	err = node.Register(job.Spec{
		Name:        "settle",
		Schedule:    "0 0 2 * * ?", // Quartz, Spring or Unix cron, "@every 5s" and more
		TimeZone:    "Asia/Shanghai",
		ShardParams: []string{"beijing", "shanghai"},
	}, func(ctx context.Context, run job.Run) error {
		return settle(ctx, run.ShardParam, run.Since, run.ScheduledAt)
	})

	err = node.RegisterQueue(job.Queue{Name: "cancel-unpaid"}, func(ctx context.Context, run job.Run) error {
		return cancelOrder(ctx, run.TaskID)
	})

	err = node.Run(ctx) // when ctx ends, it drains and hands its shards over
	return err
}

func _() error {
	err := node.Register(job.Spec{
		Name:        "settle",
		Schedule:    "0 0 2 * * ?",
		TimeZone:    "Asia/Shanghai",
		ShardParams: []string{"beijing", "shanghai"},
		Timeout:     time.Hour,
		Retries:     3,
	}, func(ctx context.Context, run job.Run) error {
		return settle(ctx, run.ShardParam, run.Since, run.ScheduledAt)
	})
	return err
}

func export(ctx context.Context, run job.Run) error {
	for cursor := run.Checkpoint; ; {
		next, done, err := exportPage(ctx, cursor)
		if err != nil || done {
			return err
		}
		if err := job.SaveCheckpoint(ctx, next); err != nil {
			return err // job.ErrLeaseLost: the shard may have a new owner
		}
		cursor = next
	}
}

func _() (rota.Config, job.Spec) {
	cfg := rota.Config{Namespace: "billing", Weight: 2, Labels: map[string]string{"region": "eu"}}
	spec := job.Spec{Name: "export", Schedule: "@every 1m", Shards: 8, Selector: map[string]string{"region": "eu"}}

	together := sharding.StrategyFunc(func(job sharding.Job, nodes []sharding.Node, current []string) []string {
		id := current[0]
		if id == "" {
			id = nodes[0].ID
		}
		return slices.Repeat([]string{id}, job.Shards)
	})
	cfg.Strategies = map[string]sharding.Strategy{"together": together}
	spec.Strategy = "together"
	return cfg, spec
}

func _() error {
	err := node.RegisterQueue(job.Queue{Name: "cancel-unpaid"}, func(ctx context.Context, run job.Run) error {
		return cancelOrder(ctx, run.TaskID)
	})

	client, err := rota.NewClient(etcd, "billing")
	err = client.PutTask(ctx, "cancel-unpaid", job.Task{ID: "order-7", At: time.Now().Add(30 * time.Minute)})
	err = client.CancelTask(ctx, "cancel-unpaid", "order-7") // it was paid
	return err
}

func _() error {
	err := node.Register(job.Spec{Name: "settle", Schedule: "0 0 2 * * ?", Shards: 8},
		func(ctx context.Context, run job.Run) error {
			total, err := settleShard(ctx, run)
			if err != nil {
				return err
			}
			return job.SetResult(ctx, total)
		})

	err = node.Register(job.Spec{Name: "report", After: []string{"settle"}},
		func(ctx context.Context, run job.Run) error {
			totals, err := job.Results(ctx) // one for each of settle's shards
			if err != nil {
				return err
			}
			return sendReport(ctx, run.ScheduledAt, totals)
		})

	err = node.Register(job.Spec{Name: "refresh-cache", Schedule: "@every 1m", Broadcast: true}, refreshCache)
	return err
}

func split(ctx context.Context, run job.Run) error {
	var tasks []job.Task
	for _, file := range listFiles(run.Since, run.ScheduledAt) {
		tasks = append(tasks, job.Task{ID: file, Param: file})
	}
	return job.FanOut(ctx, "convert", tasks...)
}

var _ = job.Spec{
	Name:     "settle",
	Schedule: "0 0 9 ? * MON-FRI",
	TimeZone: "Asia/Shanghai",
	Start:    launch,                 // inclusive; zero means no limit
	End:      retirement,             // inclusive; zero means no limit
	Exclude:  []string{"2027-10-01"}, // dates in the schedule's zone
}

func _(client *rota.Client) ([]rota.OpenRange, rota.Request, int, error) {
	open, err := client.OpenWindows(ctx, "settle", rota.WindowFilter{})

	request, err := client.Rerun(ctx, "settle", rota.Rerun{Failed: true}) // every open window, oldest first

	dismissed, err := client.Dismiss(ctx, "settle", rota.Dismissal{
		WindowFilter: rota.WindowFilter{To: launch},
		Reason:       "settled by the old system",
	})
	return open, request, dismissed, err
}
