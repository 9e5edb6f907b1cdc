package quota

import "slices"

// OwnSize estimates what a namespace takes in an etcd that does not tell its size. It is the
// latest count of the namespace, plus what this process has written after that count's revision.
// So no write is missed however old the count is, and none counts twice.
type OwnSize struct {
	counted write
	later   []write
	// newest is the highest revision that it has been told.
	newest int64
}

// write is so many bytes that were stored by a revision.
type write struct{ bytes, revision int64 }

// maxLater bounds the memory of a process that gets no new count.
const maxLater = 1024

// Wrote adds a write of this process.
func (o *OwnSize) Wrote(bytes, revision int64) {
	o.newest = max(o.newest, revision)
	if revision <= o.counted.revision {
		return
	}
	if len(o.later) == maxLater {
		// Two writes become one with the later revision, which can only count for longer.
		for i := range maxLater / 2 {
			a, b := o.later[2*i], o.later[2*i+1]
			o.later[i] = write{a.bytes + b.bytes, max(a.revision, b.revision)}
		}
		o.later = o.later[:maxLater/2]
	}
	o.later = append(o.later, write{bytes, revision})
}

// Counted takes the namespace's size as of a revision, unless it has a later count.
func (o *OwnSize) Counted(bytes, revision int64) {
	if revision >= o.counted.revision {
		o.counted, o.newest = write{bytes, revision}, max(o.newest, revision)
		o.later = slices.DeleteFunc(o.later, func(w write) bool { return w.revision <= revision })
	}
}

// Newest returns a revision that etcd has reached. If etcd is later seen before
// it, etcd has been restored, and the caller starts again from the zero OwnSize.
func (o *OwnSize) Newest() int64 { return o.newest }

// Bytes returns the estimate.
func (o *OwnSize) Bytes() int64 {
	bytes := o.counted.bytes
	for _, w := range o.later {
		bytes += w.bytes
	}
	return bytes
}

// Drifted reports whether so much has been written since the count that a new one is worth reading all keys.
func (o *OwnSize) Drifted(quota int64) bool {
	return o.Bytes()-o.counted.bytes > max(quota/32, o.counted.bytes/2)
}
