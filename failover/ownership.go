package failover

// Ownership is one node's progress in owning one shard, under one lease. It does not know
// what the shard's record says beyond its owner, nor what runs on the shard.
//
// At most one read or write is in progress. The zero value has read nothing.
type Ownership struct {
	state state
	io    io
	// revision is that of the record as it was read, or 0 if there was none.
	revision int64
	// stale means that the read or the acquiring write in progress may be out of date already.
	stale bool
}

type state uint8

const (
	unread state = iota
	read
	taken // by a live node, or corrupt; it waits for Stale
	owned
)

type io uint8

const (
	noIO io = iota
	reading
	writing
	releasing
)

// Claim holds the conditions of the write that acquires a shard. With them, no two
// registered nodes ever own it at once.
type Claim struct {
	// IfRevision is the revision that the record must still have, or 0 if it must be absent.
	IfRevision int64
	// IfGone, if set, is the former owner, which must not be registered.
	IfGone string
}

// Owned reports whether the node owns the shard. That lasts until a release has landed.
func (o *Ownership) Owned() bool { return o.state == owned }

// Busy reports whether a read or a write is in progress.
func (o *Ownership) Busy() bool { return o.io != noIO }

// Writing reports whether a write other than a release is in progress.
func (o *Ownership) Writing() bool { return o.io == writing }

// Taken reports whether there is no use in trying to acquire the shard until Stale is called.
func (o *Ownership) Taken() bool { return o.state == taken }

// Absent reports whether the shard had no record when it was read.
func (o *Ownership) Absent() bool { return o.revision == 0 }

// StartRead reports whether the record must be read, and if so counts that read as in progress.
func (o *Ownership) StartRead() bool {
	if o.state == unread {
		o.io = reading
	}
	return o.state == unread
}

// Loaded ends a read.
func (o *Ownership) Loaded(revision int64) {
	o.revision = revision
	o.notOwned(read)
}

// Unreadable ends a read that found a corrupt record.
func (o *Ownership) Unreadable() { o.notOwned(taken) }

// Claim returns the conditions for taking the shard from the owner that its record names,
// or "". It reports false if that owner is alive.
func (o *Ownership) Claim(self, owner string, alive func(node string) bool) (_ Claim, ok bool) {
	if owner == self {
		owner = "" // This node forgot the shard, as when its job was removed by hand.
	}
	if owner != "" && alive(owner) {
		o.state = taken
		return Claim{}, false
	}
	return Claim{o.revision, owner}, true
}

// StartWrite counts a write as in progress. Any write to a shard that is not owned must carry its Claim.
func (o *Ownership) StartWrite(release bool) {
	o.io = writing
	if release {
		o.io = releasing
	}
}

// Stored ends a write that has landed, and reports whether it acquired the shard.
func (o *Ownership) Stored() (acquired bool) {
	if o.io == releasing {
		o.notOwned(unread)
		return false
	}
	acquired = o.state != owned
	o.state, o.io, o.stale = owned, noIO, false
	return acquired
}

// Refused ends a write that did not land, and never will.
func (o *Ownership) Refused(ownerAlive bool) {
	switch {
	case o.state == owned:
		o.io = noIO
	case ownerAlive:
		o.notOwned(taken)
	default:
		o.notOwned(unread)
	}
}

// Stale says that the stored record may have changed, or its owner may have gone.
func (o *Ownership) Stale() {
	switch {
	case o.state == owned:
	case o.Busy():
		o.stale = true
	default:
		o.state = unread
	}
}

func (o *Ownership) notOwned(next state) {
	if o.stale {
		next = unread
	}
	o.state, o.io, o.stale = next, noIO, false
}
