// Package errkind holds the kinds of error that a caller can act on. Package rota exports
// and documents them. Give an error its kind where the cause is known.
package errkind

import (
	"errors"
	"fmt"
)

// The kinds.
var (
	ErrInvalid     = errors.New("invalid request")
	ErrNotFound    = errors.New("not found")
	ErrBusy        = errors.New("busy")
	ErrUnavailable = errors.New("etcd is unavailable")
	ErrCorrupt     = errors.New("corrupt record")
)

// Mark returns an error with the message of err that matches both err and kind.
// It returns nil if err is nil.
func Mark(kind, err error) error {
	if err == nil {
		return nil
	}
	return &marked{err, kind}
}

type marked struct {
	error
	kind error
}

func (m *marked) Unwrap() []error { return []error{m.error, m.kind} }

// Invalid marks err, which may be nil, as ErrInvalid.
func Invalid(err error) error { return Mark(ErrInvalid, err) }

// Invalidf is fmt.Errorf for an ErrInvalid.
func Invalidf(format string, args ...any) error { return Invalid(fmt.Errorf(format, args...)) }

// NotFoundf is fmt.Errorf for an ErrNotFound.
func NotFoundf(format string, args ...any) error {
	return Mark(ErrNotFound, fmt.Errorf(format, args...))
}

// Busyf is fmt.Errorf for an ErrBusy.
func Busyf(format string, args ...any) error { return Mark(ErrBusy, fmt.Errorf(format, args...)) }
