package leader

import (
	"sync/atomic"
	"time"

	"github.com/rota/rota/sharding"
)

// Strategy finds a strategy among the built-in ones and a user's own.
func Strategy(name string, own map[string]sharding.Strategy) (sharding.Strategy, bool) {
	if strategy, ok := sharding.Named(name); ok {
		return strategy, true
	}
	strategy, ok := own[name]
	return strategy, ok
}

// Bounded wraps a user's strategy so that it cannot hold up planning for every
// job. One that takes over a second panics instead, which Assign answers with
// sticky, and it is not called again until it has returned.
func Bounded(strategy sharding.Strategy) sharding.Strategy {
	var busy atomic.Bool
	return sharding.StrategyFunc(func(job sharding.Job, nodes []sharding.Node, current []string) []string {
		const tooSlow = "the strategy has not returned within a second"
		if busy.Swap(true) {
			panic(tooSlow)
		}
		answer := make(chan func() []string, 1)
		go func() {
			var plan []string
			defer func() {
				p := recover()
				busy.Store(false)
				answer <- func() []string {
					if p != nil {
						panic(p)
					}
					return plan
				}
			}()
			plan = strategy.Assign(job, nodes, current)
		}()
		select {
		case result := <-answer:
			return result()
		case <-time.After(time.Second):
			panic(tooSlow)
		}
	})
}
