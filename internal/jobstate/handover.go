package jobstate

import (
	"encoding/json"
	"time"

	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
)

// A change between Schedule and After is made as a resize. On a schedule each shard may have reached a
// different time, while a follow-up's windows are the same for all shards. The resize brings all shards to
// one time, Timeline.Since, and the other kind of run goes on from there.

func (s RawSpec) follows() bool { return len(s["after"]) > 0 }

// handsOver reports whether the spec would change the job between Schedule and After.
func (j Record) handsOver(spec RawSpec) bool { return spec.follows() != j.Spec.follows() }

// FollowedUpTo records where the last window of a follow-up ends, when it is changing to a schedule. Its
// shards' records do not hold that.
func (j Record) FollowedUpTo(end time.Time) Record {
	if j.Spec.follows() && j.handsOver(j.Wanted()) {
		j.Since = timeutil.Latest(j.Since, end)
	}
	return j
}

// handOver ends the old scheduled times, if the resize that ends now is a change between
// Schedule and After.
func (j Record) handOver(now time.Time) Record {
	switch {
	case !j.handsOver(j.Wanted()):
	case j.Spec.follows():
		// Scheduled times that fell due during the resize get their runs.
		began := timeutil.Earliest(j.ResizeBegan, now)
		j.Timeline = j.endSchedule(j.Spec, began)
		if j.Since.IsZero() && j.FirstSince.IsZero() {
			// It has never run. Without a start, its first window would leave out the scheduled times of a pause.
			j.FirstSince = j.Wanted().latestFire(began)
		}
	default:
		// Follow-up runs cover the scheduled times after Since.
		j.Timeline = j.endSchedule(j.Spec, now)
		j.Edited = timeutil.Latest(j.Edited, now)
	}
	return j
}

// latestFire returns the schedule's last scheduled time up to a time, or zero.
func (s RawSpec) latestFire(by time.Time) time.Time {
	var timing window.Timing
	_ = json.Unmarshal(s["schedule"], &timing.Schedule) // A field that is not there stays empty.
	_ = json.Unmarshal(s["timeZone"], &timing.TimeZone)
	if times, _ := FireTimes(timing); times != nil {
		return times.Latest(by).UTC()
	}
	return time.Time{}
}
