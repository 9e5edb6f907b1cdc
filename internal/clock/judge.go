package clock

import (
	"slices"
	"time"
)

func disagree(a, b time.Duration) bool { return (a - b).Abs() > Limit }

func (c *Clock) judgeAgain() *verdict { return c.judge(c.offset(c.now())) }

// judge decides whether a clock at this offset can be trusted. The caller holds c.mu.
func (c *Clock) judge(offset time.Duration) *verdict {
	before := c.verdict.Load()
	voters, against := c.poll(offset)
	var trusted bool
	switch {
	case voters == 0:
		trusted = c.trustedAlone(offset, before.steady)
	case c.newcomer:
		trusted = 2*len(against) <= voters
		c.newcomer = !trusted
	default:
		// Of two working clocks that have drifted apart, nobody can tell which is wrong.
		outvoted := voters >= 2 && 2*len(against) > voters+1
		leapt := disagree(offset, before.steady) && len(against) == voters
		trusted = !outvoted && !leapt
	}
	if voters > 0 {
		c.compared = time.Now()
	}

	v := &verdict{offset: offset, steady: before.steady, trusted: trusted, newcomer: c.newcomer, steps: before.steps}
	if trusted {
		v.steady, c.contradicted = offset, false
	} else if len(against) > 0 {
		v.steady = against[len(against)/2]
	}
	if v.trusted != before.trusted || v.newcomer != before.newcomer || (offset-before.offset).Abs() > step {
		v.steps++
	}
	c.verdict.Store(v)
	return v
}

// poll returns how many peers' clocks count, and in order the offsets of those that disagree. For a
// newcomer only working nodes count. Otherwise all do, so that clocks which jump together come to trust
// each other again.
func (c *Clock) poll(offset time.Duration) (voters int, against []time.Duration) {
	for _, p := range c.peers {
		if c.newcomer && !p.working {
			continue
		}
		voters++
		if disagree(offset, p.offset) {
			against = append(against, p.offset)
		}
	}
	slices.Sort(against)
	return voters, against
}

// trustedAlone judges a clock whose peers have gone, by the time that they kept. Their leaving does not
// make it right. If it is ahead it takes no work, since a run that started early cannot be taken back. If
// it is behind it can start nothing early, so it takes over unless they come back.
func (c *Clock) trustedAlone(offset, theirs time.Duration) bool {
	if !c.contradicted || !disagree(offset, theirs) {
		return true
	}
	return offset < theirs && time.Since(c.compared) >= c.patience
}
