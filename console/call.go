package console

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	maxBody  = 4 << 20
	maxQuery = 8 << 10
	maxLimit = 1000
)

// call is one request to the API.
type call struct {
	w      http.ResponseWriter
	r      *http.Request
	caller Caller
	// ctx names the caller as actor, and anonymous does not.
	ctx, anonymous context.Context
	query          url.Values
	// err is the first bad parameter. A handler reads all of them, then checks it.
	err error
	// oldest is when the oldest cached read in the answer began.
	oldest time.Time
}

// parseQuery refuses what the route does not list, since a misspelt filter would
// otherwise widen an action unnoticed.
func (c *call) parseQuery(params string) (err error) {
	if len(c.r.URL.RawQuery) > maxQuery {
		return refuse(http.StatusRequestURITooLong, "too_large", "the query is over %d bytes", maxQuery)
	}
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return fmt.Errorf("query: %w", err)
	}
	listed := strings.Fields(params)
	for key, values := range c.query {
		if !slices.ContainsFunc(listed, func(param string) bool { return strings.TrimSuffix(param, "?") == key }) {
			return fmt.Errorf("there is no parameter %q; this takes: %s", key, cmp.Or(params, "none"))
		} else if len(values) > 1 {
			return fmt.Errorf("%s: is given %d times", key, len(values))
		}
	}
	for _, param := range listed {
		if !strings.HasSuffix(param, "?") && c.text(param) == "" {
			return fmt.Errorf("%s: is required in the query", param)
		}
	}
	return nil
}

func (c *call) text(key string) string { return c.query.Get(key) }

func (c *call) fail(format string, args ...any) { c.err = cmp.Or(c.err, fmt.Errorf(format, args...)) }

// search is the q parameter, as the words that must all occur in lower case.
func (c *call) search() func(text string) bool {
	words := strings.Fields(strings.ToLower(c.text("q")))
	return func(text string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	}
}

func (c *call) choice(key string, choices ...string) string {
	text := c.text(key)
	if text != "" && !slices.Contains(choices, text) {
		c.fail("%s: %q is not one of: %s", key, text, strings.Join(choices, ", "))
	}
	return text
}

func (c *call) number(key string, otherwise, least, most int) int {
	if c.text(key) == "" {
		return otherwise
	}
	n, err := strconv.Atoi(c.text(key))
	if err != nil || n < least || n > most {
		c.fail("%s: %q is not a whole number from %d to %d", key, c.text(key), least, most)
		return otherwise
	}
	return n
}

// anyShard stands for a shard parameter that was left out.
const anyShard = -1

func (c *call) shard() int { return c.number("shard", anyShard, 0, math.MaxInt32) }

func shardFilter(shard int) *int {
	if shard == anyShard {
		return nil
	}
	return &shard
}

func (c *call) time(key string) time.Time {
	at, err := time.Parse(time.RFC3339, c.text(key))
	if err != nil && c.text(key) != "" {
		c.fail("%s: %q is not a time such as 2027-01-31T02:00:00Z; in a query, write + as %%2B", key, c.text(key))
	}
	return at.UTC()
}

// pageRange is the part of a list that a caller asks for.
type pageRange struct{ offset, limit int }

func (c *call) pageRange() pageRange {
	return pageRange{c.number("offset", 0, 0, math.MaxInt32-maxLimit), c.number("limit", 100, 1, maxLimit)}
}

// pageOf is never nil, so that its JSON is a list.
func pageOf[T any](w pageRange, all []T) []T {
	return append([]T{}, all[min(w.offset, len(all)):min(w.offset+w.limit, len(all))]...)
}

// decode reads the request's JSON. No body is the zero value.
func decode[T any](c *call) (body T, _ error) {
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return body, refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is over %d bytes", maxBody)
	} else if err != nil {
		return body, fmt.Errorf("body: %w", err)
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if len(data) == 0 {
		return body, nil
	}
	// The decoder would replace such bytes, and so change an ID or a parameter.
	if !utf8.Valid(data) {
		return body, errors.New("body: is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, fmt.Errorf("body: %w", err)
	}
	if decoder.InputOffset() < int64(len(data)) {
		return body, errors.New("body: has more text after its JSON value")
	}
	// The client treats an empty list of shards as all shards, which a caller whose list came out
	// empty does not want. An empty task ID or prefix also means all, and an empty idempotency key
	// would protect nothing.
	var chosen struct {
		Shards                         []int
		TaskID, Prefix, IdempotencyKey *string
	}
	switch {
	case json.Unmarshal(data, &chosen) != nil:
	case chosen.Shards != nil && len(chosen.Shards) == 0:
		return body, errors.New("shards: is empty; list some, or leave the field out")
	case chosen.TaskID != nil && *chosen.TaskID == "":
		return body, errors.New("taskID: is empty; give one, or leave the field out")
	case chosen.Prefix != nil && *chosen.Prefix == "":
		return body, errors.New("prefix: is empty; give one, or leave the field out")
	case chosen.IdempotencyKey != nil && *chosen.IdempotencyKey == "":
		return body, errors.New("idempotencyKey: is empty; give one, or leave the field out")
	}
	return body, nil
}

func formatSeconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) }
