package store

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/rota/rota/bench/internal/measure"
	"github.com/rota/rota/internal/etcdtest"
)

// Raw is a load of bare transactions on a fresh etcd, with nobody watching.
type Raw struct {
	// Callers each keep one transaction in flight, of Batch puts of so many Bytes.
	Callers, Batch, Bytes int
	// Create makes each put that of a new key, which is compared to be absent.
	Create bool
}

// Rate returns the puts a second.
func (r Raw) Rate(ctx context.Context, window time.Duration) (int, error) {
	etcd, err := StartEtcd()
	if err != nil {
		return 0, err
	}
	defer etcd.Close()
	client, err := etcdtest.Dial([]string{etcd.Address()})
	if err != nil {
		return 0, err
	}
	defer func() { _ = client.Close() }()

	ctx, cancel := context.WithTimeout(ctx, window+time.Minute)
	defer cancel()
	var puts atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for caller := range r.Callers {
		group.Go(func() error {
			compares, ops := r.txn(caller, 0)
			for round := 1; time.Since(began) < window; round++ {
				if _, err := client.Txn(ctx).If(compares...).Then(ops...).Commit(); err != nil {
					return err
				}
				if puts.Add(int64(r.Batch)); r.Create {
					compares, ops = r.txn(caller, round)
				}
			}
			return nil
		})
	}
	err = group.Wait()
	return measure.Rate(int(puts.Load()), time.Since(began)), err
}

func (r Raw) txn(caller, round int) (compares []clientv3.Cmp, ops []clientv3.Op) {
	value := strings.Repeat("x", r.Bytes)
	for i := range r.Batch {
		key := "/raw/" + strconv.Itoa(caller) + "/" + strconv.Itoa(round*r.Batch+i)
		if ops = append(ops, clientv3.OpPut(key, value)); r.Create {
			compares = append(compares, clientv3.Compare(clientv3.ModRevision(key), "=", 0))
		}
	}
	return compares, ops
}
