package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// postgresSettings keep the data in memory and checkpoints out of the way, and
// give up no durability.
var postgresSettings = []string{
	"fsync=on", "synchronous_commit=on",
	"shared_buffers=1GB", "work_mem=32MB", "max_wal_size=8GB", "checkpoint_timeout=30min",
	"random_page_cost=1.1", "jit=off", "max_connections=300",
	"listen_addresses=127.0.0.1", "unix_socket_directories=",
}

type postgres struct{ *daemon }

// PostgresURL is how to connect to a server from StartPostgres.
func PostgresURL(address string) string {
	return "postgres://bench@" + address + "/postgres?sslmode=disable"
}

// FindPostgres returns the path of the server, which Debian keeps off PATH.
func FindPostgres() (string, error) {
	if path, err := exec.LookPath("postgres"); err == nil {
		return filepath.EvalSymlinks(path)
	}
	if paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres"); len(paths) > 0 {
		return paths[len(paths)-1], nil
	}
	return "", errors.New("the PostgreSQL server is not installed (Debian's package is postgresql)")
}

// StartPostgres returns once a new, tuned database takes requests.
func StartPostgres(ctx context.Context) (Server, error) {
	program, err := FindPostgres()
	if err != nil {
		return nil, err
	}
	d, err := newDaemon("postgres", syscall.SIGQUIT)
	if err != nil {
		return nil, err
	}
	p := postgres{d}
	if err := p.launch(ctx, program); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p postgres) launch(ctx context.Context, program string) error {
	if os.Geteuid() == 0 {
		if err := p.dropRoot(); err != nil {
			return fmt.Errorf("PostgreSQL will not run as root: %w", err)
		}
	}
	initdb := p.command(filepath.Join(filepath.Dir(program), "initdb"),
		"--pgdata=data", "--username=bench", "--auth=trust", "--locale=C", "--encoding=UTF8")
	if said, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, said)
	}
	args := []string{"-D", "data", "-p", p.port}
	for _, setting := range postgresSettings {
		args = append(args, "-c", setting)
	}
	return p.start(ctx, p, program, args...)
}

func (p postgres) dropRoot() error {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(nobody.Gid, 10, 32)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	p.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(p.dir, int(uid), int(gid))
}

// Requests counts transactions. Backends report theirs about once a second.
func (p postgres) Requests(ctx context.Context) (int, error) {
	conn, err := pgx.Connect(ctx, PostgresURL(p.address))
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(ctx) }()
	var n int
	err = conn.QueryRow(ctx, "SELECT xact_commit FROM pg_stat_database WHERE datname = current_database()").Scan(&n)
	return n, err
}
