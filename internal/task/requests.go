package task

import (
	"cmp"
	"time"

	"github.com/rota/rota/internal/window"
	"github.com/rota/rota/job"
)

// RerunRequests are the IDs of the oldest and the latest request that a task's waiting reruns
// come from. Those reruns are not told apart, so each counts for all of the requests.
type RerunRequests struct {
	FirstRequest int64 `json:"firstRequest,omitempty"`
	Request      int64 `json:"request,omitempty"`
}

// Includes reports whether a request is among them.
func (r RerunRequests) Includes(id int64) bool { return r.FirstRequest <= id && id <= r.Request }

// With adds a request. IDs are times, which can come from different clocks.
func (r RerunRequests) With(id int64) RerunRequests {
	return RerunRequests{min(cmp.Or(r.FirstRequest, id), id), max(r.Request, id)}
}

// RerunEnd records a task's rerun that has Failed, or was withdrawn and so is Missed.
type RerunEnd struct {
	RerunRequests
	Task      string      `json:"task"`
	Partition int         `json:"partition"`
	Outcome   job.Outcome `json:"outcome"`
	// Window and Error are set for a failure.
	Window window.Window `json:"window,omitzero"`
	Error  string        `json:"error,omitempty"`
	// Written is the time of the request, from which history counts its age.
	Written time.Time `json:"noted"`
}

// UnsuccessfulRerun returns the requested rerun that ends without a success when a stored
// task is replaced, or nil. The next task is nil if it is removed.
func UnsuccessfulRerun(stored, next *Record) *RerunEnd {
	if stored == nil || stored.Request == 0 {
		return nil
	}
	var end RerunEnd
	switch {
	case next != nil && next.unsuccessful != nil:
		end = *next.unsuccessful
	case next == nil && stored.State != Running && stored.RerunsLeft() > 0:
		end.Outcome = job.Missed
	default:
		return nil
	}
	end.RerunRequests, end.Written = stored.RerunRequests, time.UnixMicro(stored.Request).UTC()
	return &end
}
