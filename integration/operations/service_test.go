package operations

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/rota/rota"
	"github.com/rota/rota/job"
	"github.com/rota/rota/rotatest"
)

// The service under test. "pay" fans out to two queues, "report" follows it, or
// "fees", or both, or has a schedule, and "tenants" holds recurring tasks.
const (
	pay, fees, report = "pay", "fees", "report"
	tenants           = "tenants"

	hourly, twoHourly = "0 * * * *", "0 */2 * * *"
)

var (
	jobNames      = []string{pay, fees, report}
	subTaskQueues = []string{"receipts", "mails"}
	merchants     = []string{"acme", "bolt", "cove", "dune", "echo", "fern"}
)

// service is the handlers, with the faults that the test has given them.
type service struct {
	mu sync.Mutex
	// broken says which runs of a job or queue fail.
	broken map[string]func(job.Run) bool
	// held, unless nil, is closed to let the runs of "pay" end.
	held  chan struct{}
	wrong []string
}

func newService() *service { return &service{broken: map[string]func(job.Run) bool{}} }

func (s *service) setup(specs map[string]job.Spec) rotatest.Setup {
	specs = maps.Clone(specs)
	return func(node *rota.Node) error {
		return errors.Join(
			node.RegisterQueue(job.Queue{Name: subTaskQueues[0], Partitions: 1}, succeedWithResult),
			node.RegisterQueue(job.Queue{Name: subTaskQueues[1], Partitions: 1}, succeedWithResult),
			node.RegisterQueue(job.Queue{Name: tenants, Partitions: 2}, s.fault),
			node.Register(specs[pay], s.pay),
			node.Register(specs[fees], s.fault),
			node.Register(specs[report], s.report),
		)
	}
}

func succeedWithResult(ctx context.Context, _ job.Run) error { return job.SetResult(ctx, "done") }

// fault fails the runs that are meant to fail.
func (s *service) fault(_ context.Context, run job.Run) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fails := s.broken[run.Job]; fails != nil && fails(run) {
		return job.Permanent(errors.New("the bank is down"))
	}
	return nil
}

// pay leaves the number of its sub-tasks as its result.
func (s *service) pay(ctx context.Context, run job.Run) error {
	s.mu.Lock()
	held := s.held
	s.mu.Unlock()
	if held != nil {
		select {
		case <-held:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	queues := subTaskQueues
	if run.Shard > 0 || run.ScheduledAt.Hour()%4 != 1 {
		queues = nil
	}
	for _, queue := range queues {
		if err := job.FanOut(ctx, queue, job.Task{ID: "a.png"}); err != nil {
			return err
		}
	}
	return errors.Join(s.fault(ctx, run), job.SetResult(ctx, strconv.Itoa(len(queues))))
}

// report checks that it gets all results or an error. It succeeds either way, as a
// handler would that can also read its window from a database.
func (s *service) report(ctx context.Context, run job.Run) error {
	results, _ := job.Results(ctx)
	missing := map[string]int{}
	for _, r := range results {
		key := fmt.Sprint("shard ", r.Shard, " at ", r.ScheduledAt.UTC())
		if n, err := strconv.Atoi(r.Value); err == nil {
			missing[key] += n
		} else {
			missing[key]--
		}
	}
	s.mu.Lock()
	for key, n := range missing {
		if n != 0 {
			s.wrong = append(s.wrong, fmt.Sprintf("results: %s lacks %d of the sub-tasks of %s", run.ID, n, key))
		}
	}
	s.mu.Unlock()
	return s.fault(ctx, run)
}

func (s *service) violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.wrong)
}

func (s *service) setBroken(name string, fails func(job.Run) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken[name] = fails
}

func (s *service) fixAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.broken)
}

// hold keeps the runs of "pay" from ending until release is called.
func (s *service) hold() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = make(chan struct{})
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		close(s.held)
		s.held = nil
	}
}
