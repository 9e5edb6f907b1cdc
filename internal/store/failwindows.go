package store

import (
	"github.com/rota/rota/internal/jobstate"
	"github.com/rota/rota/internal/window"
)

// WindowOpener opens windows that no shard has run for. It changes a job's records as they were read.
type WindowOpener struct {
	job     string
	layout  jobstate.Layout
	records map[window.Subject]StoredWindows
	// former holds the records of earlier layouts, and openBefore what has been worked out from them.
	former     []StoredWindows
	openBefore map[window.Window]bool
}

// NewWindowOpener returns an opener for the shards of a layout.
func NewWindowOpener(job string, layout jobstate.Layout, stored []StoredWindows) WindowOpener {
	o := WindowOpener{job: job, layout: layout, records: map[window.Subject]StoredWindows{}, openBefore: map[window.Window]bool{}}
	for _, w := range stored {
		o.records[w.ID.Subject] = w
		if w.ID.Generation < layout.Generation {
			o.former = append(o.former, w)
		}
	}
	return o
}

// Open returns the edits that open the windows on one shard, one edit for each record.
func (o WindowOpener) Open(shard int, failures ...window.Failure) (edits []Edit) {
	changed := map[window.Subject]*StoredWindows{}
	for _, failure := range failures {
		if o.isOpenInFormerLayout(failure.Window) {
			continue
		}
		subject := window.SubjectOf(o.layout.Generation, shard, failure.Window)
		w := changed[subject]
		if w == nil {
			w = new(o.records[subject])
			w.ID, w.Inputs = WindowsID{Job: o.job, Subject: subject}, o.layout.Inputs(shard)
			changed[subject] = w
		}
		w.Fail(failure, window.Past{})
	}
	for _, w := range changed {
		edits = append(edits, w.Edit())
	}
	return edits
}

// isOpenInFormerLayout reports whether every shard of an earlier layout has the window open.
// A resize can come between opening a window and noting that, and it must not run in both layouts.
func (o WindowOpener) isOpenInFormerLayout(span window.Window) bool {
	open, known := o.openBefore[span]
	if known {
		return open
	}
	shards := map[int64]int{}
	for i := range o.former {
		w := &o.former[i]
		if w.ID.Subject == window.SubjectOf(w.ID.Generation, w.ID.Shard, span) && w.Open.Has(span) {
			shards[w.ID.Generation]++
			open = open || shards[w.ID.Generation] == w.Shards
		}
	}
	o.openBefore[span] = open
	return open
}
