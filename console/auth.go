package console

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Role says what a caller may do. Each includes the one before.
type Role string

const (
	// Viewer reads everything, parameters and errors included, and changes nothing.
	Viewer Role = "viewer"
	// Service also triggers jobs, and submits, reschedules and cancels tasks. Its
	// work on tasks stays out of the audit trail.
	Service Role = "service"
	// Operator may do everything, and all of it is audited.
	Operator Role = "operator"
)

// rank is negative for an unknown role.
func (r Role) rank() int { return slices.Index([]Role{Viewer, Service, Operator}, r) }

// Caller is who made a request.
type Caller struct {
	// Name is the actor in the audit trail. Default the role.
	Name string `json:"name"`
	Role Role   `json:"role"`
}

// Authorizer says who made a request to the API. A Caller with no role, such as the
// zero value, is refused with 401. It is called concurrently.
type Authorizer func(*http.Request) Caller

// Anyone gives every request the role. It is for a console behind a login of your own. Listening on
// loopback is not enough: other users and web pages can reach it.
func Anyone(role Role) Authorizer {
	return func(*http.Request) Caller { return Caller{Name: "console", Role: role} }
}

const minToken = 16

// Tokens admits requests that carry "Authorization: Bearer TOKEN" with one of the
// map's keys. A token is at least 16 visible ASCII characters; crypto/rand.Text makes
// a good one. The page asks for it, or takes it from a link that ends in "#token=TOKEN".
func Tokens(callers map[string]Caller) (Authorizer, error) {
	if len(callers) == 0 {
		return nil, errors.New("console: there are no tokens")
	}
	// Tokens are looked up by digest, so the time taken does not reveal how much of a token is right.
	byDigest := map[[sha256.Size]byte]Caller{}
	for token, caller := range callers {
		switch {
		case caller.Role.rank() < 0:
			// The role is not quoted, because a typo in a file can put the token there.
			return nil, fmt.Errorf("console: the role of %q is not viewer, service or operator", caller.Name)
		case len(token) < minToken:
			return nil, fmt.Errorf("console: the token of %q has %d characters, and needs at least %d", caller.Name, len(token), minToken)
		case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
			return nil, fmt.Errorf("console: the token of %q holds a space, or a character that is not visible ASCII", caller.Name)
		}
		byDigest[sha256.Sum256([]byte(token))] = caller
	}
	return func(r *http.Request) Caller {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return Caller{}
		}
		return byDigest[sha256.Sum256([]byte(strings.TrimSpace(token)))]
	}, nil
}
