package registry

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strconv"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"
)

const (
	// A watch that has been quiet for probeEvery is asked for a sign of life, and
	// given up after maxProbes go unanswered.
	probeEvery = 500 * time.Millisecond
	maxProbes  = 4
)

var (
	errSilent = errors.New("the watch went silent")
	errClosed = errors.New("the watch was closed")

	// streams numbers watches. A watcher shares a stream among watches with the
	// same metadata, and a new watch must not inherit one to a frozen member.
	streams atomic.Int64
)

// watch delivers the events in [from, to) after the given revision, until ctx
// ends or it can no longer vouch that it has missed nothing. The first delivery
// may be empty.
func (s *Store) watch(ctx context.Context, from, to string, seen int64, deliver func([]*clientv3.Event)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ctx = clientv3.WithRequireLeader(
		metadata.AppendToOutgoingContext(ctx, "rota-watch", strconv.FormatInt(streams.Add(1), 10)))

	// A stream that never got its watch stays open until its watcher is closed, so
	// each watch has its own. A watcher that the caller has wrapped, as package
	// namespace does, must be used as it is.
	watcher := clientv3.NewWatcher(s.client)
	defer watcher.Close() //nolint:errcheck // It repeats the stream's error.
	if reflect.TypeOf(watcher) != reflect.TypeOf(s.client.Watcher) {
		watcher = s.client.Watcher
	}

	// Watch and RequestProgress block for as long as a member is frozen, so
	// silence is timed apart from them.
	patience := (maxProbes+1)*probeEvery + 4*time.Duration(s.usual.Load())
	silence := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer silence.Stop()
	// A new watch gets no events until etcd's next catch-up pass, up to 100 ms
	// away. The first answer shows that it has caught up, so ask early.
	probe := time.NewTicker(10 * time.Millisecond)
	defer probe.Stop()

	// etcd answers no probe for a watch that starts in the future, so this one
	// starts at a revision already seen.
	responses := watcher.Watch(ctx, s.prefix+from, clientv3.WithRange(s.prefix+to), clientv3.WithRev(seen))
	for live, probes := false, 0; ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-probe.C:
			if probes++; probes == 12 {
				probe.Reset(probeEvery)
			}
			if err := watcher.RequestProgress(ctx); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
		case resp, open := <-responses:
			if err := resp.Err(); err != nil || !open {
				return cmp.Or(context.Cause(ctx), err, errClosed)
			}
			silence.Stop()
			events := resp.Events
			for len(events) > 0 && events[0].Kv.ModRevision <= seen {
				events = events[1:]
			}
			if len(events) > 0 || !live {
				deliver(events)
			}
			live = true
			s.report(watching, nil)
			silence.Reset(patience)
			probe.Reset(probeEvery)
		}
	}
}

const watching = "watch etcd"

// follow keeps a reader up to date with a range until ctx ends: it lists, watches
// from there, and lists again whenever the watch fails.
func (s *Store) follow(ctx context.Context, from, to string, list func() (int64, error), deliver func([]*clientv3.Event)) {
	for pause := time.Duration(0); sleep(ctx, pause); {
		revision, err := list()
		if err != nil {
			return
		}
		began := time.Now()
		err = s.watch(ctx, from, to, revision, deliver)
		// One failure is routine, as after a compaction. More in a row are not.
		if time.Since(began) > 10*time.Second {
			pause = 0
			continue
		}
		if pause > 0 && ctx.Err() == nil {
			s.report(watching, err)
		}
		pause = min(2*pause+20*time.Millisecond, time.Second)
	}
}
