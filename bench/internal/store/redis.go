package store

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/redis/go-redis/v9"
)

type redisServer struct{ *daemon }

// FindRedis returns the path of the server.
func FindRedis() (string, error) {
	path, err := exec.LookPath("redis-server")
	if err != nil {
		return "", errors.New("the Redis server is not installed (Debian's package is redis-server)")
	}
	return path, nil
}

// StartRedis returns once a new Redis, which syncs every write, takes requests.
func StartRedis(ctx context.Context) (Server, error) {
	program, err := FindRedis()
	if err != nil {
		return nil, err
	}
	d, err := newDaemon("redis", syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	r := redisServer{d}
	// Snapshots and log rewrites are off, as they would fork in mid-measurement.
	err = d.start(ctx, r, program, "--bind", "127.0.0.1", "--port", d.port,
		"--appendonly", "yes", "--appendfsync", "always", "--save", "", "--auto-aof-rewrite-percentage", "0")
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Requests counts commands, also those inside scripts.
func (r redisServer) Requests(ctx context.Context) (int, error) {
	client := redis.NewClient(&redis.Options{Addr: r.address, MaxRetries: -1})
	defer func() { _ = client.Close() }()
	info := client.InfoMap(ctx, "stats")
	if err := info.Err(); err != nil {
		return 0, err
	}
	return strconv.Atoi(info.Item("Stats", "total_commands_processed"))
}
