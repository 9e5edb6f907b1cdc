package elasticjob

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/cmd/rota/internal/agent/source"
)

// conversion reads one job's settings, and tracks which of them were never read.
type conversion struct {
	name     string
	unread   map[string]setting
	resolver *resolver
	notes    []string
	// err is the first failure. Later calls continue with zero values.
	err error
}

func (c *conversion) fail(err error) {
	if c.err == nil {
		c.err = fmt.Errorf("job %q: %w", c.name, err)
	}
}

func (c *conversion) check(key string, err error) {
	if err != nil {
		c.fail(fmt.Errorf("%s: %w", key, err))
	}
}

func (c *conversion) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf("job %q: ", c.name)+fmt.Sprintf(format, args...))
}

// text returns a value unchanged, or "".
func (c *conversion) text(key string) string {
	s := c.unread[relax(key)]
	delete(c.unread, relax(key))
	value, err := c.resolver.resolve(s.value, 0, func(placeholder string) {
		c.note("%s takes the default of the placeholder %.80q; check that your deployment did not set it", key, placeholder)
	})
	c.check(key, err)
	return value
}

// word returns a value without the space around it.
func (c *conversion) word(key string) string { return strings.TrimSpace(c.text(key)) }

func (c *conversion) required(key string) string {
	value := c.word(key)
	if value == "" {
		c.fail(fmt.Errorf("%s is missing", key))
	}
	return value
}

func (c *conversion) flag(key string, otherwise bool) bool {
	value, err := source.ParseBool(cmp.Or(c.word(key), strconv.FormatBool(otherwise)))
	c.check(key, err)
	return value
}

// count returns a whole number that is not negative.
func (c *conversion) count(key string, otherwise int) int {
	text := cmp.Or(c.word(key), strconv.Itoa(otherwise))
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		c.fail(fmt.Errorf("%s: %.40q is not a whole number from 0 up", key, text))
	}
	return int(n)
}

// covered holds the settings that Rota does not need, because it always behaves that way.
var covered = []string{"monitorexecution", "overwrite", "reconcileintervalminutes", "maxtimediffseconds", "staticsharding"}

// advice holds a hint for each prefix of a relaxed key.
var advice = []struct{ prefix, text string }{
	{"joblistenertypes", "use middleware, or a follow-up job for once per cluster"},
	{"joberrorhandlertype", "failures are logged and recorded; see docs/monitoring.md for alerts"},
	{"jobexecutor", "maxPerNode limits the shards that run at once"},
	{"jobbootstrapbeanname", "start the job with rota trigger"},
	{"props.streaming.process", "set Streaming in job.Dataflow"},
}

// noteUnread names keys and never values, since props hold passwords.
func (c *conversion) noteUnread() {
	for _, key := range slices.Sorted(maps.Keys(c.unread)) {
		if slices.Contains(covered, key) || c.unread[key].value == "" {
			continue
		}
		hint := ""
		for _, a := range advice {
			if strings.HasPrefix(key, a.prefix) {
				hint = "; " + a.text
			}
		}
		c.note("%q is not carried over%s", c.unread[key].key, hint)
	}
}
