package registry

import (
	"github.com/rota/rota/failover"
	"github.com/rota/rota/internal/scheduler"
)

// WindowOpener opens windows that no shard has run for. It changes a job's records as they were read.
type WindowOpener struct {
	job     string
	layout  failover.Layout
	records map[scheduler.Subject]StoredWindows
}

// NewWindowOpener returns an opener for the shards of a layout.
func NewWindowOpener(job string, layout failover.Layout, stored []StoredWindows) WindowOpener {
	o := WindowOpener{job, layout, map[scheduler.Subject]StoredWindows{}}
	for _, w := range stored {
		o.records[w.ID.Subject] = w
	}
	return o
}

// Open returns the edits that open the windows on one shard, one edit for each record.
func (o WindowOpener) Open(shard int, failures ...scheduler.Failure) (edits []Edit) {
	changed := map[scheduler.Subject]*StoredWindows{}
	for _, failure := range failures {
		subject := scheduler.SubjectOf(o.layout.Generation, shard, failure.Window)
		w := changed[subject]
		if w == nil {
			w = new(o.records[subject])
			w.ID, w.Inputs = WindowsID{Job: o.job, Subject: subject}, o.layout.Inputs(shard)
			changed[subject] = w
		}
		w.Fail(failure, scheduler.Past{})
	}
	for _, w := range changed {
		edits = append(edits, w.Edit())
	}
	return edits
}
