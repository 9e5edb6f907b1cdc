package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"

	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

// callCounter counts calls to etcd. The client sends a slow one again, with the same
// deadline, and that counts once.
type callCounter struct{ seen sync.Map }

func (c *callCounter) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	deadline, _ := ctx.Deadline()
	c.seen.Store(fmt.Sprint(deadline, request), true)
	return invoke(ctx, method, request, reply, conn, options...)
}

func (c *callCounter) take() (n int) {
	for range c.seen.Range {
		n++
	}
	c.seen.Clear()
	return n
}

func TestTenBrowsersCostEtcdWhatOneDoes(t *testing.T) {
	t.Parallel()
	var specs []job.Spec
	for i := range 10 {
		specs = append(specs, job.Spec{Name: fmt.Sprint("job-", i), Schedule: "@manual", Shards: 3})
	}
	cluster := rotatest.Start(t, 1, declare(succeed, specs...))
	// Each browser is on all the screens at once, with filters and a job of its own.
	screens := func(browser int) []string {
		name := specs[browser].Name
		return []string{
			"/status", "/overview", "/activity", "/nodes", "/queues", "/map?q=" + name, "/jobs?q=" + name, "/audit?q=" + name,
			"/job?name=" + name, "/job/why?name=" + name, "/job/timeline?name=" + name, "/job/graph?name=" + name,
			"/tasks?queue=timeouts&prefix=" + name,
		}
	}
	// calls counts over ten seconds of the console's clock, after the browsers have opened.
	calls := func(browsers int) int {
		var counter callCounter
		s := serve(t, cluster, grpc.WithChainUnaryInterceptor(counter.intercept))
		var now atomic.Int64
		s.console.clock = func() time.Time { return time.UnixMilli(now.Load()) }
		for second := range 11 {
			for browser := range browsers {
				now.Store(int64(1000*second + 99*browser))
				var requests sync.WaitGroup
				for _, path := range screens(browser) {
					requests.Go(func() { assert.Equal(t, http.StatusOK, s.send(Viewer, http.MethodGet, path, "").status, path) })
				}
				requests.Wait()
			}
			if second == 0 {
				counter.take()
			}
		}
		return counter.take()
	}
	one := calls(1)
	assert.Greater(t, one, 100)
	assert.LessOrEqual(t, calls(10), one)
}

// poll has browsers ask each second for ten minutes, and returns how many reads that made.
func poll(s *server, browsers int, read func() error) int {
	var g readCache[none, none]
	var reads atomic.Int64
	var all sync.WaitGroup
	for browser := range browsers {
		all.Go(func() {
			time.Sleep(time.Duration(browser) * 99 * time.Millisecond)
			for end, tick := time.Now().Add(10*time.Minute), time.Tick(pollInterval); time.Now().Before(end); <-tick {
				c := &call{ctx: context.Background(), anonymous: context.Background()}
				_, _ = g.get(s, c, none{}, func(context.Context) (none, error) { reads.Add(1); return none{}, read() })
			}
		})
	}
	all.Wait()
	return int(reads.Load())
}

func TestReadsArePacedByTheirCost(t *testing.T) {
	for cost, reads := range map[time.Duration]int{time.Millisecond: 600, 400 * time.Millisecond: 120, 10 * time.Second: 10} {
		for _, browsers := range []int{1, 10} {
			synctest.Test(t, func(t *testing.T) {
				assert.InDelta(t, reads, poll(&server{clock: time.Now}, browsers, func() error { time.Sleep(cost); return nil }), 1, cost)
			})
		}
	}
}

func TestATimedOutReadIsCachedLongerOnlyIfEtcdAnswers(t *testing.T) {
	for etcdAnswers, reads := range map[bool]int{true: 10, false: 38} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{clock: time.Now}
			assert.InDelta(t, reads, poll(s, 1, func() error {
				if time.Sleep(callTimeout); etcdAnswers {
					s.answered.Store(new(time.Now()))
				}
				return errors.New("timed out")
			}), 2)
		})
	}
}
