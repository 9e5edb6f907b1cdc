package registry

import (
	"cmp"
	"context"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"
)

// streams numbers watches. A watcher shares a stream among watches with the
// same metadata, and a new watch must not inherit one to a frozen member.
var streams atomic.Int64

// watchRange is the keys in [from, to), as etcd names them, which were listed at a revision of an epoch.
type watchRange struct {
	from, to string
	seen     int64
	epoch    *epoch
}

// watchStream is a gRPC stream to one member, with one lasting watch on it.
type watchStream struct {
	// ctx carries the metadata that names the stream, and ends with epoch at the latest.
	ctx    context.Context
	cancel context.CancelCauseFunc
	epoch  *epoch

	watcher   clientv3.Watcher
	responses clientv3.WatchChan
	close     func()
}

func (c *Conn) newWatchStream(ctx context.Context, epoch *epoch) *watchStream {
	ctx, cancel := context.WithCancelCause(ctx)
	ctx = clientv3.WithRequireLeader(
		metadata.AppendToOutgoingContext(ctx, "rota-watch", strconv.FormatInt(streams.Add(1), 10)))
	stop := context.AfterFunc(epoch.ctx, func() { cancel(errRestored) })

	// A stream that never got its watch stays open until its watcher is closed, so
	// each watch has its own. A watcher that the caller has wrapped, as package
	// namespace does, must be used as it is.
	own := clientv3.NewWatcher(c.client)
	stream := &watchStream{ctx: ctx, cancel: cancel, epoch: epoch, watcher: own, close: func() {
		stop()
		cancel(nil)
		_ = own.Close() // It repeats the stream's error.
	}}
	if reflect.TypeOf(own) != reflect.TypeOf(c.client.Watcher) {
		stream.watcher = c.client.Watcher
	}
	return stream
}

// create blocks until etcd has created the watch, which a frozen member never does.
func (w *watchStream) create(r watchRange) error {
	// etcd answers no progress request for a watch that starts in the future, so this
	// one starts at a revision already seen.
	w.responses = w.watcher.Watch(w.ctx, r.from, clientv3.WithRange(r.to), clientv3.WithRev(r.seen), clientv3.WithCreatedNotify())
	resp, open := <-w.responses
	if err := resp.Err(); err != nil || !open {
		return cmp.Or(context.Cause(w.ctx), err, errClosed)
	}
	return nil
}

// openWatch returns a stream whose watch etcd has created. The caller must close it.
//
// The client takes the endpoints in turn, for calls and streams alike. Tries that follow each other,
// each with its list and login, can thus all meet the same learner or frozen member. So a slow
// try gets a second beside it, and a refused one is followed by several at once.
func (c *Conn) openWatch(ctx context.Context, r watchRange, maxWait time.Duration) (winner *watchStream, err error) {
	type answer struct {
		stream *watchStream
		err    error
	}
	var (
		tries   []*watchStream
		running sync.WaitGroup
	)
	more := min(c.endpoints(), 3)
	answers := make(chan answer, 3+more)
	try := func() {
		stream := c.newWatchStream(ctx, r.epoch)
		tries = append(tries, stream)
		running.Go(func() { answers <- answer{stream, stream.create(r)} })
	}
	tryOthers := func(n int) {
		if len(tries) <= 2 && more > 1 {
			for range n {
				try()
			}
		}
	}
	defer running.Wait()
	defer func() {
		for _, stream := range tries {
			if stream != winner {
				stream.close()
			}
		}
	}()

	try()
	slow, timeout := time.After(maxWait/2), time.After(maxWait)
	for failed := 0; failed < len(tries); {
		select {
		case got := <-answers:
			if got.err == nil {
				return got.stream, nil
			}
			failed, err = failed+1, got.err
			if FromLearner(err) {
				tryOthers(more)
			}
		case <-slow:
			tryOthers(1)
		case <-timeout:
			return nil, errSilent
		}
	}
	return nil, err
}
