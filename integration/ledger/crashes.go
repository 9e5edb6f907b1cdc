package ledger

import "slices"

// countCrash adds an attempt to the fatal ones that count towards stopping its run. Beside
// another recovered attempt, a crash leaves only the first two counted.
func (c *checker) countCrash(fatal []*Attempt, a *Attempt) []*Attempt {
	const alwaysCounted = 2
	if a.Outcome != Fatal {
		return fatal
	}
	beside := func(b *Attempt) bool {
		return b.Recovered && b.Process == a.Process && b.ID != a.ID && (b.End.IsZero() || b.End.After(a.Start))
	}
	if len(fatal) >= alwaysCounted && slices.ContainsFunc(Attempts(c.Events), beside) {
		return fatal[:alwaysCounted]
	}
	return append(fatal, a)
}
