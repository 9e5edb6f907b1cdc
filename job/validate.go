package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/rota/rota/internal/names"
)

const (
	// MaxShards is the most shards that a job can have.
	MaxShards = 50_000
	// MaxParam is the longest parameter or description, in bytes.
	MaxParam = 64 << 10

	// MaxAfter is the most upstream jobs that a job can name.
	MaxAfter = 64

	// maxSpan keeps sums of times and durations far from overflow.
	maxSpan = 10 * 365 * 24 * time.Hour
)

// Validate reports the first field that is wrong, and why.
func (s Spec) Validate() error { return s.validate("job") }

func (s Spec) validate(kind string) error {
	if err := names.Check(s.Name); err != nil {
		return fmt.Errorf("%s: Name: %w", kind, err)
	}
	s = s.WithDefaults()
	_, timesErr := s.FireTimes()
	err := cmp.Or(
		timesErr,
		s.checkShards(),
		s.checkPolicies(),
		s.checkAfter(),
		s.checkBroadcast(),
		checkText("Description", s.Description),
		checkText("Param", s.Param),
		checkSpan("Jitter", s.Jitter),
		checkSpan("MaxLateness", s.MaxLateness),
		checkSpan("Timeout", s.Timeout),
		checkCount("Retries", s.Retries),
		checkCount("MaxPerNode", s.MaxPerNode),
		s.Backoff.check(),
		fieldError("Selector", names.CheckLabels(s.Selector)),
	)
	if err != nil {
		return fmt.Errorf("%s %q: %w", kind, s.Name, err)
	}
	return nil
}

func (s Spec) checkShards() error {
	if s.Shards < 1 || s.Shards > MaxShards {
		return fmt.Errorf("Shards: %d is not between 1 and %d", s.Shards, MaxShards)
	}
	if len(s.ShardParams) > s.Shards {
		return fmt.Errorf("ShardParams: has a value for shard %d, but Shards is %d and they count from 0",
			len(s.ShardParams)-1, s.Shards)
	}
	for i, p := range s.ShardParams {
		if err := checkText("ShardParams", p); err != nil {
			return fmt.Errorf("%w (shard %d)", err, i)
		}
	}
	return nil
}

func (s Spec) checkPolicies() error {
	if s.CatchUp != CatchUpOnce && s.CatchUp != CatchUpAll && s.CatchUp != CatchUpNone {
		return fmt.Errorf("CatchUp: %q is not one of %q, %q and %q", s.CatchUp, CatchUpOnce, CatchUpAll, CatchUpNone)
	}
	if s.AtMostOnce && s.Retries > 0 {
		return errors.New("Retries: an AtMostOnce job is never repeated, so it cannot have retries")
	}
	return nil
}

func (s Spec) checkAfter() error {
	if len(s.After) == 0 {
		return nil
	}
	if len(s.After) > MaxAfter {
		return fmt.Errorf("After: has %d entries; the limit is %d", len(s.After), MaxAfter)
	}
	for i, name := range s.After {
		if err := names.Check(name); err != nil {
			return fmt.Errorf("After: %w", err)
		}
		if slices.Contains(s.After[:i], name) {
			return fmt.Errorf("After: names %q twice", name)
		}
	}
	return checkUnset("a job with After runs whenever its upstreams have succeeded", []setting{
		{"Schedule", s.Schedule != ""}, {"Start", !s.Start.IsZero()}, {"End", !s.End.IsZero()}, {"Exclude", len(s.Exclude) > 0},
		{"Jitter", s.Jitter != 0}, {"CatchUp", s.CatchUp == CatchUpNone}, {"MaxLateness", s.MaxLateness != 0},
		{"CancelOverrun", s.CancelOverrun}, {"Broadcast", s.Broadcast},
	})
}

func (s Spec) checkBroadcast() error {
	if !s.Broadcast {
		return nil
	}
	return checkUnset("a Broadcast job runs once on every node", []setting{
		{"ShardParams", len(s.ShardParams) > 0}, {"Shards", s.Shards > 1}, {"Strategy", s.Strategy != ""},
	})
}

type setting struct {
	field string
	set   bool
}

func checkUnset(reason string, settings []setting) error {
	for _, s := range settings {
		if s.set {
			return fmt.Errorf("%s: has no meaning, because %s", s.field, reason)
		}
	}
	return nil
}

func checkText(field, text string) error {
	if len(text) > MaxParam {
		return fmt.Errorf("%s: is %d bytes long; the limit is %d", field, len(text), MaxParam)
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s: is not valid UTF-8", field)
	}
	return nil
}

// checkSpan also catches a bare number, as in Timeout: 30.
func checkSpan(field string, d time.Duration) error {
	if d != 0 && (d < time.Millisecond || d > maxSpan) {
		return fmt.Errorf("%s: %v is not between 1ms and ten years", field, d)
	}
	return nil
}

func checkCount(field string, n int) error {
	if n < 0 {
		return fmt.Errorf("%s: %d is negative", field, n)
	}
	return nil
}

func fieldError(field string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", field, err)
}
