package tasks

import (
	"time"

	"github.com/rota/rota/bench/internal/measure"
)

// plan is a series of tasks, numbered from first and due a gap apart.
type plan struct {
	first, count int
	start        time.Time
	gap          time.Duration
}

func (p plan) due(n int) time.Time { return p.start.Add(time.Duration(n-p.first) * p.gap) }

// distant is tasks that fall due long after any benchmark has ended.
func distant(first, count int) plan {
	return plan{first, count, time.Now().Add(24 * time.Hour), time.Millisecond}
}

// stream is tasks from 0 that fall due at the steady rate, after the lead.
func (o Options) stream(count int) plan {
	return plan{0, count, measure.SecondAfter(o.Lead), time.Second / time.Duration(o.Rate)}
}

func (o Options) streamSize() int { return int(o.Window.Seconds() * float64(o.Rate)) }
