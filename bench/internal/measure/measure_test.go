package measure

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestRepeatsDoNotHideAMissingRun(t *testing.T) {
	due := time.Unix(1000, 0)
	a, b := NewSheet(3), NewSheet(3)
	a.Note(0, due.Add(5*time.Millisecond))
	a.Note(0, due.Add(time.Second))
	b.Note(0, due.Add(time.Millisecond))
	b.Note(1, due.Add(-time.Millisecond))
	b.Note(-1, due)
	b.Note(3, due)

	all := Merge([]Starts{a.Starts(), b.Starts()})
	late := all.Lateness(func(int) time.Time { return due })
	assert.Equal(t, 2, all.Repeats)
	assert.Equal(t, Samples{-time.Millisecond, time.Millisecond}, late)
	assert.Equal(t, 1, late.Negative())
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	var samples Samples
	for i := range 150 {
		samples = append(samples, time.Duration(i+1)*time.Millisecond)
	}
	assert.Equal(t, "75 / 149 / 150", samples.String())
	assert.Equal(t, None, Samples{}.String())
}

func TestOnlyAllIsAHundredPercent(t *testing.T) {
	assert.Equal(t, "99.99%", Share(999_999, 1_000_000))
	assert.Equal(t, "100%", Share(7, 7))
}
