package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/rota/rota"
)

// problem is the body of every answer but 200.
type problem struct {
	status int
	Code   string `json:"code"`
	Text   string `json:"error"`
}

func (p *problem) Error() string { return p.Text }

func refuse(status int, code, format string, args ...any) *problem {
	return &problem{status, code, fmt.Sprintf(format, args...)}
}

// classify picks the answer for an error. One of no known kind comes from the console's own checks of the request.
func classify(err error, method string) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	text := strings.TrimPrefix(err.Error(), "rota: ")
	timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	switch {
	case timedOut && method != http.MethodGet:
		return refuse(http.StatusGatewayTimeout, "unknown_outcome", "time ran out, and the change may or may not have been made: %s", text)
	case timedOut:
		return refuse(http.StatusServiceUnavailable, "unavailable", "etcd does not answer: %s", text)
	case errors.Is(err, rota.ErrFull):
		return &problem{http.StatusInsufficientStorage, "full", text}
	case errors.Is(err, rota.ErrTooLarge):
		return &problem{http.StatusRequestEntityTooLarge, "too_large", text}
	case errors.Is(err, rota.ErrUnavailable):
		return &problem{http.StatusServiceUnavailable, "unavailable", text}
	case errors.Is(err, rota.ErrNotFound):
		return &problem{http.StatusNotFound, "not_found", text}
	case errors.Is(err, rota.ErrTooLate):
		return &problem{http.StatusConflict, "too_late", text}
	case errors.Is(err, rota.ErrNotMigrated):
		return &problem{http.StatusConflict, "not_migrated", text}
	case errors.Is(err, rota.ErrKeyReused):
		return &problem{http.StatusConflict, "key_reused", text}
	case errors.Is(err, rota.ErrBusy):
		return &problem{http.StatusConflict, "busy", text}
	case errors.Is(err, rota.ErrCorrupt):
		return &problem{http.StatusInternalServerError, "unreadable", text}
	}
	return &problem{http.StatusBadRequest, "invalid", text}
}
