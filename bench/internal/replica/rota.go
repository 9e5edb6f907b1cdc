package replica

import (
	"context"
	"strconv"
	"time"

	"github.com/rota/rota"
	"github.com/rota/rota/internal/etcdtest"
	"github.com/rota/rota/job"
)

const everySecond = "* * * * * ?"

func (s *Service) startRota() error {
	etcd, err := etcdtest.Dial([]string{s.config.Address})
	if err != nil {
		return err
	}
	if s.node, err = rota.NewNode(etcd, rota.Config{LeaseTTL: s.config.LeaseTTL}); err != nil {
		return err
	}
	spec := job.Spec{Schedule: everySecond, Shards: s.config.Load.Shards}
	handle := func(_ context.Context, shard int, due time.Time) error {
		s.fired(shard, due)
		return nil
	}
	if s.config.Journal != "" {
		journal, err := openJournal(s.config.Journal, s.config.Work)
		if err != nil {
			return err
		}
		spec.CatchUp, handle = job.CatchUpAll, journal.handle
	}
	for n := range s.config.Load.Jobs {
		spec.Name = "job-" + strconv.Itoa(n)
		err := s.node.Register(spec, func(ctx context.Context, run job.Run) error {
			return handle(ctx, n*run.Shards+run.Shard, run.ScheduledAt)
		})
		if err != nil {
			return err
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- s.node.Run(ctx) }()
	s.drain = func() error {
		stop()
		return <-ended
	}
	return nil
}
