//go:build unix

package integration

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rota/rota"
	"github.com/rota/rota/integration/ledger"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

// replicaVariable makes the test binary a replica. It holds settings as JSON.
const replicaVariable = "ROTA_TEST_REPLICA"

type settings struct {
	Name, Namespace, Build string
	// Dir holds the ledger and the switches.
	Dir                    string
	Endpoints              []string
	LeaseTTL, DrainTimeout time.Duration
	// Skew is how far the wall clock is ahead at first.
	Skew  time.Duration
	Jobs  []testJob
	Queue *job.Queue
	// Recurring is a queue for recurring tasks.
	Recurring *job.Queue

	// program is the binary to start, if not this one.
	program string
}

// request comes on the replica's standard input, and gets a status on its output.
type request struct {
	// Step moves the wall clock.
	Step time.Duration
	// Measure asks for Heap and Stacks.
	Measure bool
}

type status struct {
	rota.Health
	Heap       uint64
	Goroutines int
	// Stacks is the goroutine profile.
	Stacks string
}

// child is a replica as seen from within its process.
type child struct {
	settings
	ledger *ledger.Writer
	node   *rota.Node
	skew   atomic.Int64
}

// serve runs a node until SIGTERM, and fails if it leaves a goroutine behind.
func serve(encoded string) error {
	c := &child{}
	if err := json.Unmarshal([]byte(encoded), &c.settings); err != nil {
		return err
	}
	c.skew.Store(int64(c.Skew))
	file, err := os.OpenFile(filepath.Join(c.Dir, ledgerFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	c.ledger = &ledger.Writer{File: file, Process: c.Name, Build: c.Build, Now: c.now}
	client, err := etcdtest.Dial(c.Endpoints)
	// With a password the client logs in at once, and does not try again after an election.
	for errors.Is(err, rpctypes.ErrLeaderChanged) || errors.Is(err, rpctypes.ErrTimeout) || errors.Is(err, rpctypes.ErrTimeoutDueToLeaderFail) {
		client, err = etcdtest.Dial(c.Endpoints)
	}
	if err != nil {
		return err
	}
	if c.node, err = rota.NewNode(client, c.config()); err != nil {
		return err
	}
	for _, w := range c.Jobs {
		if err := c.node.Register(w.Spec, c.handler(w)); err != nil {
			return err
		}
	}
	if c.Queue != nil {
		if err := c.node.RegisterQueue(*c.Queue, c.handleTask); err != nil {
			return err
		}
	}
	if c.Recurring != nil {
		if err := c.node.RegisterQueue(*c.Recurring, handleRecurring); err != nil {
			return err
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	var started sync.WaitGroup
	for _, f := range []func(){c.answer, c.watchForStalls} {
		started.Add(1)
		go func() { started.Done(); f() }()
	}
	started.Wait()
	own := goleak.IgnoreCurrent()
	return errors.Join(c.node.Run(ctx), clientIdle(), client.Close(), goleak.Find(own))
}

// clientIdle fails if the node has left a stream open, which closing the client would hide.
func clientIdle() error {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if stacks := goroutines(); !strings.Contains(stacks, "go.etcd.io/etcd/client/") {
			return nil
		} else if time.Now().After(deadline) {
			return errors.New("the etcd client is still busy after Run:\n" + stacks)
		}
	}
}

func goroutines() string {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return stacks.String()
}

func (c *child) now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

func (c *child) config() rota.Config {
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return rota.Config{
		Namespace: c.Namespace, NodeID: c.Name, Build: c.Build, LeaseTTL: c.LeaseTTL, DrainTimeout: c.DrainTimeout,
		Logger:     zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.InfoLevel)),
		Now:        c.now,
		Middleware: []job.Middleware{c.ledger.Record},
		OnEvent: func(e job.Event) {
			if e.Kind == job.LeaseLost {
				c.ledger.Write(ledger.Event{Kind: ledger.Lapsed})
			}
		},
	}
}

// answer serves requests, and ends the process once the test has gone.
func (c *child) answer() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var r request
		if in.Decode(&r) != nil {
			os.Exit(1)
		}
		if r.Step != 0 {
			c.ledger.Write(ledger.Event{Kind: ledger.Stepped, Step: r.Step})
			c.skew.Add(int64(r.Step))
		}
		var memory runtime.MemStats
		var stacks string
		if r.Measure {
			runtime.GC()
			runtime.ReadMemStats(&memory)
			stacks = goroutines()
		}
		_ = out.Encode(status{c.node.Health(), memory.HeapAlloc, runtime.NumGoroutine(), stacks})
	}
}

// watchForStalls tells the checker when a busy machine has frozen this process.
func (c *child) watchForStalls() {
	const every, stall = 50 * time.Millisecond, 400 * time.Millisecond
	for last := time.Now(); ; {
		time.Sleep(every)
		now := time.Now()
		if now.Sub(last) > stall {
			c.ledger.Write(ledger.Event{Kind: ledger.Stalled, Began: last.Add(every)})
		}
		last = now
	}
}
