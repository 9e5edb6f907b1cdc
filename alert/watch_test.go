package alert

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	logs "go.uber.org/zap/zaptest/observer"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

type senderFunc func(Message) error

func (f senderFunc) Send(_ context.Context, m Message) error { return f(m) }

// watch returns a function that stops Watch, and returns its error.
func watch(t *testing.T, client *rota.Client, config Config, send senderFunc) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = Watch(ctx, client, send, config)
	}()
	stop = func() error {
		cancel()
		<-done
		return err
	}
	t.Cleanup(func() { _ = stop() })
	return stop
}

func failingJob(t *testing.T) (cluster *rotatest.Cluster, fail func()) {
	t.Parallel()
	cluster = rotatest.Start(t, 1, register(job.Spec{Name: "pay", Schedule: "@manual"}, func(context.Context, job.Run) error {
		return errors.New("declined")
	}))
	return cluster, func() {
		before := len(cluster.Runs())
		_, err := cluster.Client.Trigger(t.Context(), "pay", rota.Trigger{})
		require.NoError(t, err)
		cluster.WaitEnded(before + 1)
	}
}

func TestAlertsWaitingForTheGapAreSentAtShutdown(t *testing.T) {
	cluster, fail := failingJob(t)
	// A check reads the clock a few times.
	var readings atomic.Int64
	client := cluster.Client.WithClock(func() time.Time { readings.Add(1); return time.Now() })
	messages := make(chan Message, 10)
	stop := watch(t, client, Config{Interval: 10 * time.Millisecond, Gap: time.Hour}, func(m Message) error {
		messages <- m
		return nil
	})
	fail()
	cluster.WaitUntil("the first is sent at once", func() bool { return len(messages) == 1 })
	fail()
	fail()
	then := readings.Load()
	cluster.WaitUntil("it has looked again", func() bool { return readings.Load() > then+20 })
	require.Len(t, messages, 1)
	require.NoError(t, stop())
	require.Len(t, messages, 2)
	require.Equal(t, []int{1, 2}, []int{(<-messages).Alerts[0].Count, (<-messages).Alerts[0].Count})
}

func TestARefusedMessageIsRetriedAndFinallyLogged(t *testing.T) {
	cluster, fail := failingJob(t)
	var offered atomic.Int64
	core, log := logs.New(zap.ErrorLevel)
	stop := watch(t, cluster.Client, Config{Interval: 10 * time.Millisecond, Gap: time.Nanosecond, Logger: zap.New(core)}, func(m Message) error {
		offered.Store(int64(m.Alerts[0].Count))
		return errors.New("the chat is down")
	})
	for runs := range int64(2) {
		fail()
		cluster.WaitUntil("all failures are offered together", func() bool { return offered.Load() == runs+1 })
	}
	require.EqualError(t, stop(), "alert: 1 alert never delivered: the chat is down")
	require.Contains(t, log.All()[0].ContextMap()["alert"], "FAILED pay, shard 0, 2 runs")
}

func TestAnUnreachableEtcdRaisesAnAlert(t *testing.T) {
	cluster, fail := failingJob(t)
	var link etcdtest.Link
	client, err := rota.NewClient(etcdtest.Client(t, []string{cluster.Endpoint}, link.Options()...), "")
	require.NoError(t, err)
	s := &fixture{Cluster: cluster, t: t}
	s.restart()
	s.observer.client = client.WithClock(cluster.Now)
	s.expect()

	link.Cut(true)
	fail()
	blindLook := func() []Alert {
		s.observer.timeout = 20 * time.Millisecond
		s.observer.check(t.Context())
		s.observer.timeout = time.Minute
		message := s.observer.backlog.next("")
		s.observer.backlog.delivered(message)
		return message.Alerts
	}
	require.Empty(t, blindLook())
	cluster.Advance(time.Minute)
	alerts := blindLook()
	require.Len(t, alerts, 1)
	require.Equal(t, Unreachable, alerts[0].Kind)
	require.Empty(t, blindLook())

	link.Cut(false)
	s.expect(`^RESOLVED \(etcd unreachable\)$`, `^FAILED pay, shard 0, 1 run: .*declined$`)
}

func TestWatchRefusesBadArguments(t *testing.T) {
	require.ErrorContains(t, Watch(t.Context(), nil, nil, Config{}), "is nil")
	require.ErrorContains(t, Watch(t.Context(), &rota.Client{}, senderFunc(nil), Config{Gap: -1}), "Config.Gap")
}
