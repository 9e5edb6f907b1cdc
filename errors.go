package rota

import (
	"github.com/rota/rota/internal/admin"
	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/store"
	"github.com/rota/rota/internal/task"
)

// Every error of a [Client] matches at least one of these, unless the caller cancelled the context.
var (
	// ErrInvalid means that an argument is wrong, or does not suit the job or task. The same call will fail again.
	ErrInvalid = errkind.ErrInvalid
	// ErrNotFound means that there is no such job, queue, shard, run, node or task.
	ErrNotFound = errkind.ErrNotFound
	// ErrBusy means that other work must end first: the job is being resized or deleted, has
	// [MaxRequests] waiting, or already has a run waiting for that time.
	ErrBusy = errkind.ErrBusy
	// ErrUnavailable means that etcd did not answer in time, or refused the call, as for a wrong
	// password. A change may or may not have been made. A timeout also matches context.DeadlineExceeded.
	ErrUnavailable = errkind.ErrUnavailable
	// ErrCorrupt means that something stored in etcd cannot be read: it is damaged, or is in a newer storage format.
	ErrCorrupt = errkind.ErrCorrupt

	// ErrTooLate means that a task's handler has started, or may have.
	ErrTooLate = task.ErrTooLate
	// ErrFull means that etcd has no room for the work and what it may grow to.
	ErrFull = store.ErrFull
	// ErrTooLarge means that a change exceeds etcd's limit on one request. The same call will fail again.
	ErrTooLarge = store.ErrTooLarge
	// ErrKeyReused means that an idempotency key belongs to a trigger with other arguments. The error also matches ErrInvalid.
	ErrKeyReused = admin.ErrKeyReused
	// ErrNotMigrated means that an action must wait until the last node of an older storage
	// format has stopped, because those nodes would misread it.
	ErrNotMigrated = store.ErrNotMigrated
)
