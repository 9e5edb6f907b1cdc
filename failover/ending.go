package failover

import (
	"errors"
	"strings"

	"github.com/rota/rota/job"
)

// Ending is how a handler returned.
type Ending struct {
	// Err is what it returned.
	Err error
	// Cause is why its context was cancelled, if it was.
	Cause error
	// AskedToYield means that it was asked to yield.
	AskedToYield bool
	// Result is nil unless it set one.
	Result *Bytes
	// ErrorText, if set, is stored in place of the error's own text.
	ErrorText string
}

// maxError is how much of an error's text is stored.
const maxError = 2 << 10

// Yielded reports whether the handler stopped early because it was asked to.
func (e Ending) Yielded() bool { return e.AskedToYield && errors.Is(e.Err, job.ErrYield) }

// Text returns the error as it is stored, with its cause in front.
func (e Ending) Text() string {
	if e.Err == nil || e.ErrorText != "" {
		return e.ErrorText
	}
	text := e.Err.Error()
	if e.Cause != nil && !errors.Is(e.Err, e.Cause) {
		text = e.Cause.Error() + ": " + text
	}
	return strings.ToValidUTF8(text[:min(len(text), maxError)], "\uFFFD")
}
