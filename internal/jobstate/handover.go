package jobstate

import (
	"encoding/json"
	"time"

	"github.com/rota/rota/internal/timeutil"
	"github.com/rota/rota/internal/window"
)

// A change between Schedule and After is made as a resize. Each shard is at a time of its
// own on a schedule, while a follow-up's windows are the same for all. The resize brings
// all shards to one time, Timeline.Since, and the other kind of run goes on from there.

func (s RawSpec) follows() bool { return len(s["after"]) > 0 }

// handsOver reports whether the spec would change the job between Schedule and After.
func (j Record) handsOver(spec RawSpec) bool { return spec.follows() != j.Spec.follows() }

// FollowedUpTo tells a follow-up that is changing to a schedule where its windows end.
// Its shards' records do not know.
func (j Record) FollowedUpTo(end time.Time) Record {
	if j.Spec.follows() && j.handsOver(j.Wanted()) {
		j.Since = timeutil.Latest(j.Since, end)
	}
	return j
}

// handOver ends the old fire times, if the resize that ends now is a change between
// Schedule and After.
func (j Record) handOver(now time.Time) Record {
	switch {
	case !j.handsOver(j.Wanted()):
	case j.Spec.follows():
		// Fires that fell due during the resize get their runs.
		began := timeutil.Earliest(j.ResizeBegan, now)
		j.Timeline = j.endSchedule(j.Spec, began)
		if j.Since.IsZero() && j.FirstSince.IsZero() {
			// It has never run. Without a start, its first window would leave out the fires of a pause.
			j.FirstSince = j.Wanted().latestFire(began)
		}
	default:
		// Follow-up runs cover the fires after Since.
		j.Timeline = j.endSchedule(j.Spec, now)
		j.Edited = timeutil.Latest(j.Edited, now)
	}
	return j
}

// latestFire returns the schedule's last fire up to a time, or zero.
func (s RawSpec) latestFire(by time.Time) time.Time {
	var timing window.Timing
	_ = json.Unmarshal(s["schedule"], &timing.Schedule) // A field that is not there stays empty.
	_ = json.Unmarshal(s["timeZone"], &timing.TimeZone)
	if times, _ := FireTimes(timing); times != nil {
		return times.Latest(by).UTC()
	}
	return time.Time{}
}
