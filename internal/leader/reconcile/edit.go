package reconcile

import (
	"encoding/json"

	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/scheduler"
)

// Edit is one write for one job. It is one of the types in this file.
type Edit interface{ JobName() string }

type (
	// CreateJob stores a new job, if no job has that name.
	CreateJob struct {
		Name     string
		Spec     json.RawMessage
		Timeline jobstate.Timeline
	}
	// PutJob replaces a job's record, if the job still has Was.Revision.
	PutJob struct {
		Was    *Job
		Record jobstate.Record
	}
	// FinishResize is a PutJob that starts the next generation and removes the old shards'
	// records. The caller first copies into history what only those Shards hold.
	FinishResize struct {
		PutJob
		Shards []scheduler.StoredShard
	}
	// RemoveJob removes all that is stored of a job, if the job still has Was.Revision.
	// If the job is followed, the caller first gives up the windows that wait for it.
	RemoveJob struct{ Was *Job }

	// PutPlan stores the node of each shard. It has no condition, since a plan is only advice.
	PutPlan struct {
		Name  string
		Nodes []string
	}
	// RemovePlan removes the plan of a job that does not exist. It has no condition.
	RemovePlan struct{ Name string }

	// RemoveRequest removes a request, if it still has Request.Revision.
	RemoveRequest struct {
		Name    string
		Request *scheduler.Request
	}
	// ReplaceRequest stores a changed request, under the same condition.
	ReplaceRequest RemoveRequest
)

func (e CreateJob) JobName() string      { return e.Name }
func (e PutJob) JobName() string         { return e.Was.Name }
func (e RemoveJob) JobName() string      { return e.Was.Name }
func (e PutPlan) JobName() string        { return e.Name }
func (e RemovePlan) JobName() string     { return e.Name }
func (e RemoveRequest) JobName() string  { return e.Name }
func (e ReplaceRequest) JobName() string { return e.Name }
