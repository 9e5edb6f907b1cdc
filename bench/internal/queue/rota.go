package queue

import (
	"context"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// Partitions is Rota's default, named so that a fleet can tell when all are owned.
const Partitions = 16

// Rota is a Submitter and a Batcher that can also cancel.
type Rota struct {
	etcd   *clientv3.Client
	client *rota.Client
}

// DialRota connects to etcd. The queue exists once a worker has joined.
func DialRota(address string) (*Rota, error) {
	etcd, err := etcdtest.Dial([]string{address})
	if err != nil {
		return nil, err
	}
	client, err := rota.NewClient(etcd, "")
	if err != nil {
		_ = etcd.Close()
		return nil, err
	}
	return &Rota{etcd, client}, nil
}

func (t Task) forRota() job.Task { return job.Task{ID: strconv.Itoa(t.N), At: t.At, Param: t.Param} }

// Put implements Submitter.
func (r *Rota) Put(ctx context.Context, task Task) error {
	return r.client.PutTask(ctx, Name, task.forRota())
}

// PutBatch implements Batcher.
func (r *Rota) PutBatch(ctx context.Context, tasks []Task) error {
	batch := make([]job.Task, len(tasks))
	for i, task := range tasks {
		batch[i] = task.forRota()
	}
	return r.client.PutTasks(ctx, Name, batch)
}

// Cancel is rota.Client.CancelTask.
func (r *Rota) Cancel(ctx context.Context, n int) error {
	return r.client.CancelTask(ctx, Name, strconv.Itoa(n))
}

// Close implements Submitter.
func (r *Rota) Close() { _ = r.etcd.Close() }

// WorkRota declares the queue on a node.
func WorkRota(node *rota.Node, workers int, handle Handler) error {
	declared := job.Queue{Name: Name, Partitions: Partitions, MaxPerNode: workers}
	return node.RegisterQueue(declared, func(_ context.Context, run job.Run) error {
		n, err := strconv.Atoi(run.TaskID)
		if err == nil {
			handle(n)
		}
		return err
	})
}
