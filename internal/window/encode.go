package window

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"
)

// storedRanges is Ranges as JSON. A range takes about 15 bytes, where an object with
// its times written out would take 100.
type storedRanges struct {
	Timings []Timing `json:"timings,omitempty"`
	// Rows holds a range's columns, without the zeros at their end.
	Rows [][]int64 `json:"ranges"`
}

// The columns of a row.
const (
	// gapColumn is the milliseconds since the end of the range before, or since 1970.
	gapColumn = iota
	lengthColumn
	// timingColumn counts Timings from 1.
	timingColumn
	stepColumn
	flagsColumn
	// These are the nanoseconds past the millisecond.
	sinceNanosColumn
	untilNanosColumn
	columns
)

const (
	qualifiedFlag = 1 << iota
	joinedFlag
)

// MarshalJSON implements json.Marshaler.
func (rs Ranges) MarshalJSON() ([]byte, error) {
	stored, end := storedRanges{Rows: make([][]int64, len(rs))}, int64(0)
	for i, r := range rs {
		row := make([]int64, columns)
		row[gapColumn], row[lengthColumn] = r.Since.UnixMilli()-end, r.Until.UnixMilli()-r.Since.UnixMilli()
		row[stepColumn], end = r.Step.Milliseconds(), r.Until.UnixMilli()
		row[sinceNanosColumn], row[untilNanosColumn] = int64(r.Since.Nanosecond())%1e6, int64(r.Until.Nanosecond())%1e6
		if r.Timing != (Timing{}) {
			if !slices.Contains(stored.Timings, r.Timing) {
				stored.Timings = append(stored.Timings, r.Timing)
			}
			row[timingColumn] = int64(slices.Index(stored.Timings, r.Timing) + 1)
		}
		if r.Qualified {
			row[flagsColumn] |= qualifiedFlag
		}
		if r.Joined {
			row[flagsColumn] |= joinedFlag
		}
		for len(row) > 0 && row[len(row)-1] == 0 {
			row = row[:len(row)-1]
		}
		stored.Rows[i] = row
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (rs *Ranges) UnmarshalJSON(data []byte) error {
	var stored storedRanges
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	for _, timing := range stored.Timings {
		if timing.times() == nil {
			return fmt.Errorf("the schedule %q in the zone %q has no fixed scheduled times", timing.Schedule, timing.TimeZone)
		}
	}
	var all Ranges
	end := int64(0)
	for i, short := range stored.Rows {
		var row [columns]int64
		copy(row[:], short)
		r, ok := stored.decode(row, end)
		if !ok {
			return fmt.Errorf("range %d, %v, is out of bounds", i, short)
		}
		all, end = append(all, r), r.Until.UnixMilli()
	}
	*rs = all.sorted()
	return nil
}

func (s *storedRanges) decode(row [columns]int64, end int64) (_ Range, ok bool) {
	const longest = 10_000 * 366 * 24 * 60 * 60 * 1000
	within := func(column int, least, most int64) bool { return row[column] >= least && row[column] <= most }
	since := end + row[gapColumn]
	r := Range{
		Since:     time.UnixMilli(since).Add(time.Duration(row[sinceNanosColumn])).UTC(),
		Until:     time.UnixMilli(since + row[lengthColumn]).Add(time.Duration(row[untilNanosColumn])).UTC(),
		Step:      time.Duration(row[stepColumn]) * time.Millisecond,
		Qualified: row[flagsColumn]&qualifiedFlag != 0,
		Joined:    row[flagsColumn]&joinedFlag != 0,
	}
	ok = within(gapColumn, -longest, longest) && within(lengthColumn, 0, longest) && within(timingColumn, 0, int64(len(s.Timings))) &&
		within(stepColumn, 0, math.MaxInt64/int64(time.Millisecond)) && within(sinceNanosColumn, 0, 1e6-1) && within(untilNanosColumn, 0, 1e6-1) &&
		r.Since.Year() >= 0 && r.Until.Year() <= 9999 && !r.Until.Before(r.Since)
	if ok && row[timingColumn] > 0 {
		r.Timing = s.Timings[row[timingColumn]-1]
	}
	return r, ok
}
