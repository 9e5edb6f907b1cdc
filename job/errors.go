package job

import "errors"

// Why a run's context was cancelled, as returned by [context.Cause].
var (
	// ErrShutdown: the node is stopping and its drain timeout has passed. The run resumes elsewhere,
	// and this uses up none of Retries. A handler whose work is ended by the shutdown may also
	// return it, as soon as the node is stopping, with the same effect.
	ErrShutdown = errors.New("node is shutting down")
	// ErrLeaseLost: the node can no longer prove that it owns the shard. The run is repeated, and this
	// does not count as a retry.
	ErrLeaseLost = errors.New("node lost its lease")
	// ErrTimeout: the attempt took longer than its Timeout, and has failed.
	ErrTimeout = errors.New("attempt timed out")
	// ErrKilled: an operator ended the run. It is not retried.
	ErrKilled = errors.New("run was killed by an operator")
	// ErrOverrun: the next run is due and the job has CancelOverrun. The run is not retried.
	ErrOverrun = errors.New("run was cancelled because the next run is due")
)

// ErrYield is returned by a handler that stops early because [Yielding] asked it to. The run
// resumes from its checkpoint, with Recovered set, and this uses up none of Retries. If the
// handler was not asked to yield, ErrYield is a failure like any other.
var ErrYield = errors.New("run yielded")

// Permanent marks err as one that a retry will not fix. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether err, or an error that it wraps, came from Permanent.
func IsPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }
