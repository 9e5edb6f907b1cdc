//go:build unix

package integration

// This file is added to the integration tests of the last release of format 1. It makes
// their binary a long-lived client of that release, which the present tests drive.

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

func init() {
	encoded, isClient := os.LookupEnv("ROTA_TEST_OLD_CLIENT")
	if !isClient {
		return
	}
	if err := serveClient(encoded); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// oldClient's methods, and those of rota.Client, can be called through standard input.
type oldClient struct {
	*rota.Client
	settings
	release func()
	ended   chan error
	runs    atomic.Int64
}

func serveClient(encoded string) error {
	c := &oldClient{ended: make(chan error, 1)}
	if err := json.Unmarshal([]byte(encoded), &c.settings); err != nil {
		return err
	}
	etcd, err := etcdtest.Dial(c.Endpoints)
	if err != nil {
		return err
	}
	if c.Client, err = rota.NewClient(etcd, c.settings.Namespace); err != nil {
		return err
	}
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var call struct {
			Method string
			Args   []json.RawMessage
		}
		if in.Decode(&call) != nil {
			return nil
		}
		method, args := reflect.ValueOf(c).MethodByName(call.Method), []reflect.Value{reflect.ValueOf(context.Background())}
		for i, raw := range call.Args {
			arg := reflect.New(method.Type().In(i + 1))
			if err := json.Unmarshal(raw, arg.Interface()); err != nil {
				return err
			}
			args = append(args, arg.Elem())
		}
		results, answer := method.Call(args), ""
		if err, failed := results[len(results)-1].Interface().(error); failed {
			answer = err.Error()
		}
		if err := out.Encode(answer); err != nil {
			return err
		}
	}
}

// heldLease holds a node between its reading of the format and its registration.
type heldLease struct {
	clientv3.Lease
	arrived  func()
	released chan struct{}
}

func (l heldLease) Grant(ctx context.Context, ttl int64) (*clientv3.LeaseGrantResponse, error) {
	l.arrived()
	<-l.released
	return l.Lease.Grant(ctx, ttl)
}

// StartLateNode returns once a node has found the format to be its own.
func (c *oldClient) StartLateNode(ctx context.Context) error {
	etcd, err := etcdtest.Dial(c.Endpoints)
	if err != nil {
		return err
	}
	arrived, released := make(chan struct{}), make(chan struct{})
	etcd.Lease, c.release = heldLease{etcd.Lease, sync.OnceFunc(func() { close(arrived) }), released}, func() { close(released) }
	node, err := rota.NewNode(etcd, rota.Config{Namespace: c.settings.Namespace, NodeID: "late", Logger: zap.NewNop()})
	for i := 0; i < len(c.settings.Jobs) && err == nil; i++ {
		err = node.Register(c.settings.Jobs[i].Spec, func(context.Context, job.Run) error { c.runs.Add(1); return nil })
	}
	if err == nil {
		go func() { c.ended <- node.Run(ctx) }()
		<-arrived
	}
	return err
}

// ReleaseLateNode lets that node register.
func (c *oldClient) ReleaseLateNode(context.Context) error {
	c.release()
	return nil
}

// AwaitLateNode returns how that node ended, unless it has run anything.
func (c *oldClient) AwaitLateNode(context.Context) error {
	for {
		select {
		case err := <-c.ended:
			if c.runs.Load() == 0 {
				return err
			}
		case <-time.After(10 * time.Millisecond):
		}
		if runs := c.runs.Load(); runs > 0 {
			return fmt.Errorf("the late node made %d runs", runs)
		}
	}
}
