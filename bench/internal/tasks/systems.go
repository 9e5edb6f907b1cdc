package tasks

import (
	"context"
	"os/exec"
	"strings"

	"github.com/rota/rota/bench/internal/queue"
	"github.com/rota/rota/bench/internal/replica"
	"github.com/rota/rota/bench/internal/store"
	"github.com/rota/rota/internal/etcdtest"
)

// system is how to find, start and reach the store of one task system.
type system struct {
	find  func() (program string, err error)
	start func(context.Context) (store.Server, error)
	dial  func(ctx context.Context, address string) (queue.Submitter, error)
}

var systems = map[replica.System]system{
	replica.Rota: {
		find:  etcdtest.Binary,
		start: func(context.Context) (store.Server, error) { return store.StartEtcd() },
		dial:  func(_ context.Context, address string) (queue.Submitter, error) { return queue.DialRota(address) },
	},
	replica.River: {store.FindPostgres, store.StartPostgres, queue.DialRiver},
	replica.Asynq: {store.FindRedis, store.StartRedis, queue.DialAsynq},
}

// version returns what the store calls itself.
func (s system) version() (string, error) {
	program, err := s.find()
	if err != nil {
		return "", err
	}
	said, err := exec.Command(program, "--version").Output()
	line, _, _ := strings.Cut(string(said), "\n")
	line, _, _ = strings.Cut(line, " sha=") // Redis goes on to describe its build.
	return line, err
}
