package queue

import (
	"context"
	"strconv"

	"github.com/hibiken/asynq"
)

// asynqSubmitter is no Batcher, as asynq has no call for that.
type asynqSubmitter struct{ client *asynq.Client }

// DialAsynq connects to Redis.
func DialAsynq(_ context.Context, address string) (Submitter, error) {
	return asynqSubmitter{asynq.NewClient(asynq.RedisClientOpt{Addr: address, PoolSize: 64})}, nil
}

func (a asynqSubmitter) Put(ctx context.Context, task Task) error {
	_, err := a.client.EnqueueContext(ctx, asynq.NewTask(Name, []byte(task.Param)),
		asynq.Queue(Name), asynq.TaskID(strconv.Itoa(task.N)), asynq.ProcessAt(task.At))
	return err
}

func (a asynqSubmitter) Close() { _ = a.client.Close() }

// WorkAsynq starts workers that last as long as the process.
func WorkAsynq(address string, workers int, handle Handler) error {
	server := asynq.NewServer(asynq.RedisClientOpt{Addr: address, PoolSize: 64}, asynq.Config{
		Concurrency: workers, Queues: map[string]int{Name: 1}, LogLevel: asynq.ErrorLevel,
		TaskCheckInterval: peerPoll, DelayedTaskCheckInterval: peerPoll,
	})
	return server.Start(asynq.HandlerFunc(func(ctx context.Context, _ *asynq.Task) error {
		id, _ := asynq.GetTaskID(ctx)
		n, err := strconv.Atoi(id)
		if err == nil {
			handle(n)
		}
		return err
	}))
}
