package jobstate

import "slices"

// MayFlow reports whether a job is followed, is a follow-up, or was one until a recent edit.
func (j *Job) MayFlow() bool {
	return j.Followed || len(j.Spec.After) > 0 || slices.ContainsFunc(j.Former, func(f FormerSchedule) bool { return f.Timing["after"] != nil })
}
