package leader

import (
	"time"

	"github.com/rota/rota/sharding"
)

// Bounded wraps a user's strategy so that it cannot delay planning for every job. A call
// that takes over a second panics, and sharding.Assign then uses sticky.
//
// Nothing can stop the user's code, so the goroutine of such a call is the only one that
// the leader does not wait for. There is at most one: further calls panic until it has ended.
func Bounded(strategy sharding.Strategy) sharding.Strategy {
	const tooSlow = "the strategy has not returned within a second"
	running := make(chan struct{}, 1)
	return sharding.StrategyFunc(func(job sharding.Job, nodes []sharding.Node, current []string) []string {
		select {
		case running <- struct{}{}:
		default:
			panic(tooSlow)
		}
		var plan []string
		ended := make(chan any, 1)
		go func() {
			defer func() {
				<-running
				ended <- recover()
			}()
			plan = strategy.Assign(job, nodes, current)
		}()
		select {
		case panicked := <-ended:
			if panicked != nil {
				panic(panicked)
			}
			return plan
		case <-time.After(time.Second):
			panic(tooSlow)
		}
	})
}
