package demo

import (
	"encoding/json"
	"os"
	"time"
)

// report is a line of JSON from a child to the demo. One exported field is set.
type report struct {
	Endpoint string    `json:",omitempty"`
	Standing *standing `json:",omitempty"`
	Sighting *sighting `json:",omitempty"`

	// The demo fills these in. exit is set on a child's last report.
	from string
	exit error
}

// standing is a replica's part in the cluster.
type standing struct {
	Leader bool
	Shards int
}

// sighting is a handler's word that it has started a run, or is Done with it.
type sighting struct {
	Shard           int
	Fire            time.Time
	Recovered, Done bool
}

// send is one unbuffered write, so a kill just afterwards cannot lose it. It
// fails only when the demo is gone, and the child is then ending anyway.
func (r report) send() { _ = json.NewEncoder(os.Stdout).Encode(r) }
