package demo

import (
	"encoding/json"
	"os"
	"time"
)

// report is a line of JSON from a child to the demo. One exported field is set.
type report struct {
	Endpoint string        `json:",omitempty"`
	State    *replicaState `json:",omitempty"`
	RunEvent *runEvent     `json:",omitempty"`

	// The demo fills these in. exit is set on a child's last report.
	from string
	exit error
}

// replicaState says whether a replica is the leader, and how many shards it owns.
type replicaState struct {
	Leader bool
	Shards int
}

// runEvent is a handler's report that it has started a run, or is Done with it.
type runEvent struct {
	Shard           int
	ScheduledAt     time.Time
	Recovered, Done bool
}

// send is one unbuffered write, so a kill just afterwards cannot lose it. It
// fails only when the demo is gone, and the child is then ending anyway.
func (r report) send() { _ = json.NewEncoder(os.Stdout).Encode(r) }
