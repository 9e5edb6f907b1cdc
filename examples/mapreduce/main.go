// Mapreduce counts primes across all its copies. A job splits the range into tasks, a
// queue works through them, and a follow-up adds up their results.
//
//	go run ./examples/mapreduce
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/big"
	"strconv"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota"
	"github.com/rota/rota/examples/internal/example"
	"github.com/rota/rota/job"
)

const (
	limit = 20_000
	chunk = 1000
)

func main() {
	example.Main(func(ctx context.Context, etcd *clientv3.Client) error {
		node, err := rota.NewNode(etcd, rota.Config{Namespace: "mapreduce"})
		if err != nil {
			return err
		}
		err = register(node, "@every 3s", func(scheduledAt time.Time, primes int) {
			log.Printf("the round of %s found %d primes below %d", scheduledAt.Format(time.TimeOnly), primes, limit)
		})
		if err != nil {
			return err
		}
		return node.Run(ctx)
	})
}

func register(node *rota.Node, schedule string, report func(scheduledAt time.Time, primes int)) error {
	return errors.Join(
		node.RegisterQueue(job.Queue{Name: "count", MaxPerNode: 4}, count),
		node.Register(job.Spec{Name: "split", Schedule: schedule, Retries: 3}, split),
		// It waits for split, and for every task that split has fanned out.
		node.Register(job.Spec{Name: "total", After: []string{"split"}, Retries: 3}, total(report)),
	)
}

// split may be repeated after a crash. Its task IDs are the same then, so each task is submitted
// only once.
func split(ctx context.Context, _ job.Run) error {
	var tasks []job.Task
	for from := 0; from < limit; from += chunk {
		tasks = append(tasks, job.Task{ID: strconv.Itoa(from), Param: fmt.Sprint(from, min(from+chunk, limit))})
	}
	return job.FanOut(ctx, "count", tasks...)
}

// count is the map step. Its result is stored with its success, so a failed attempt adds nothing.
func count(ctx context.Context, run job.Run) error {
	var from, to int64
	if _, err := fmt.Sscan(run.Param, &from, &to); err != nil {
		return job.Permanent(err)
	}
	primes := 0
	for n := from; n < to; n++ {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if big.NewInt(n).ProbablyPrime(0) { // It is exact for 64 bits.
			primes++
		}
	}
	return job.SetResult(ctx, strconv.Itoa(primes))
}

// total is the reduce step. If it has fallen behind, its window holds several rounds.
func total(report func(scheduledAt time.Time, primes int)) job.Handler {
	return func(ctx context.Context, _ job.Run) error {
		results, err := job.Results(ctx)
		if err != nil {
			return err
		}
		sum := 0
		for i, result := range results {
			primes, err := strconv.Atoi(result.Value)
			if err != nil {
				return job.Permanent(err)
			}
			sum += primes
			if i == len(results)-1 || !results[i+1].ScheduledAt.Equal(result.ScheduledAt) {
				report(result.ScheduledAt, sum)
				sum = 0
			}
		}
		return nil
	}
}
