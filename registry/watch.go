package registry

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// A watch that has been quiet for probeEvery is asked for a sign of life, and
	// given up after maxProbes go unanswered.
	probeEvery = 500 * time.Millisecond
	maxProbes  = 4

	// A new watch gets no events until etcd's next catch-up pass, up to 100 ms away. The
	// first answer shows that it has caught up, so it is asked early and often.
	earlyProbeEvery = 10 * time.Millisecond
	catchUp         = 110 * time.Millisecond
	// askAgain is the time between progress requests while they go unanswered. A proxy logs each.
	askAgain = time.Minute
)

var (
	errSilent = errors.New("the watch went silent")
	errClosed = errors.New("the watch was closed")
)

// maxSilence is how long a watch may be silent.
func (c *Conn) maxSilence() time.Duration {
	return (maxProbes+1)*probeEvery + 4*time.Duration(c.latency.Load())
}

// watch delivers a stream's events after the given revision, until the stream ends or
// it may have missed some. The first delivery may be empty.
//
// The usual sign of life is the answer to a progress request, which also tells the client where
// to resume. A grpc-proxy drops those requests, and some versions of etcd ignore them from time
// to time. Then the sign of life is that etcd creates another watch on the same stream.
func (c *Conn) watch(stream *watchStream, seen int64, deliver func([]*clientv3.Event)) error {
	var creating sync.WaitGroup
	defer creating.Wait()
	defer stream.close()
	ctx, created := stream.ctx, make(chan struct{}, 1)

	// RequestProgress blocks for as long as a member is frozen, so silence is timed apart from it.
	silence := time.AfterFunc(c.maxSilence(), func() { stream.cancel(errSilent) })
	defer silence.Stop()
	probe := time.NewTicker(earlyProbeEvery)
	defer probe.Stop()

	// unanswered is when the first progress request since the last answer was sent, and asked the latest.
	var unanswered, asked time.Time
	for live := false; ; {
		var events []*clientv3.Event
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-probe.C:
			ignored := !unanswered.IsZero() && time.Since(unanswered) > catchUp
			if ignored {
				probe.Reset(probeEvery)
				creating.Go(func() { c.probeByWatch(stream, created) })
			}
			if !ignored || time.Since(asked) > askAgain {
				asked = time.Now()
				unanswered = cmp.Or(unanswered, asked)
				if err := stream.watcher.RequestProgress(ctx); err != nil {
					return cmp.Or(context.Cause(ctx), err)
				}
			}
			continue
		case <-created:
		case resp, open := <-stream.responses:
			if err := resp.Err(); err != nil || !open {
				return cmp.Or(context.Cause(ctx), err, errClosed)
			}
			if resp.IsProgressNotify() {
				unanswered = time.Time{}
			}
			events = resp.Events
		}
		silence.Stop()
		for len(events) > 0 && events[0].Kv.ModRevision <= seen {
			events = events[1:]
		}
		if len(events) > 0 {
			raise(&stream.epoch.newest, events[len(events)-1].Kv.ModRevision)
		}
		if len(events) > 0 || !live {
			deliver(events)
		}
		live = true
		c.report(watching, nil)
		silence.Reset(c.maxSilence())
		probe.Reset(probeEvery)
	}
}

// probeByWatch notifies created if etcd creates a watch on the stream, and then cancels that
// watch. Its key is new each time, so that a proxy cannot answer in etcd's place.
func (c *Conn) probeByWatch(stream *watchStream, created chan struct{}) {
	ctx, cancel := context.WithCancel(stream.ctx)
	defer cancel()
	key := c.prefix + "probe/" + strconv.FormatUint(rand.Uint64(), 36)
	if resp := <-stream.watcher.Watch(ctx, key, clientv3.WithCreatedNotify()); resp.Created && resp.Err() == nil {
		notify(created)
	}
}

const watching = "watch etcd"

// Follow keeps a reader up to date with a directory until ctx ends. list reads as much as the reader
// wants, and returns the revision from which to watch. It is called again whenever the watch fails.
// deliver gets the keys that change, without dir, and the zero Entry for a deleted one.
func (c *Conn) Follow(ctx context.Context, dir string, list func() (int64, error), deliver func(iter.Seq2[[]byte, Entry])) {
	c.follow(ctx, Dir(dir), list, func(events []*clientv3.Event) {
		deliver(func(yield func([]byte, Entry) bool) {
			for _, event := range events {
				if !yield(event.Kv.Key[len(c.prefix)+len(dir):], entryAfter(event)) {
					return
				}
			}
		})
	})
}

func entryAfter(event *clientv3.Event) Entry {
	if event.Type == clientv3.EventTypeDelete {
		return Entry{}
	}
	return entryOf(event.Kv)
}

func (c *Conn) follow(ctx context.Context, keys Range, list func() (int64, error), deliver func([]*clientv3.Event)) {
	from, to := c.bounds(keys)
	unopened := 0
	for pause := time.Duration(0); sleep(ctx, pause); {
		epoch := c.epoch.Load()
		revision, err := list()
		if err != nil {
			return
		}
		raise(&epoch.newest, revision)
		// Opening may need a login, which is slow while many nodes log in. Giving up would only add one.
		stream, err := c.openWatch(ctx, watchRange{from, to, revision, epoch}, time.Duration(1+min(unopened, 3))*c.maxSilence())
		began := time.Now()
		if err == nil {
			unopened, err = 0, c.watch(stream, revision, deliver)
		} else {
			unopened++
		}
		// One failure is routine, as after a compaction. More in a row are not.
		if time.Since(began) > 10*time.Second {
			pause = 0
			continue
		}
		if pause > 0 && ctx.Err() == nil {
			c.report(watching, err)
		}
		pause = min(2*pause+20*time.Millisecond, time.Second)
	}
}
