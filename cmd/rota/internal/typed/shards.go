// Package typed reads what operators type: lists of shards, times and misspelt names.
//
// Shards and Time are flag values. Both refuse empty text, so that an unset shell variable never
// widens a command to all shards or to the latest run.
package typed

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/job"
)

// Shards is shard numbers, in order and each once.
type Shards []int

// Set adds a list such as "0-3,7".
func (s *Shards) Set(text string) error {
	// ends maps each range's first shard to just past its last, so that overlaps cost nothing.
	ends := map[int]int{}
	for _, shard := range *s {
		ends[shard] = shard + 1
	}
	for item := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 64)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 64)
		switch {
		case firstErr != nil || lastErr != nil:
			return fmt.Errorf("%.40q is not a shard or a range; write a list like 0-3,7", item)
		case last < first:
			return fmt.Errorf("the range %d-%d runs backwards", first, last)
		case last >= job.MaxShards:
			return fmt.Errorf("there is no shard %d, as a job has at most %d", last, job.MaxShards)
		}
		ends[int(first)] = max(ends[int(first)], int(last)+1)
	}
	*s = nil
	for shard, end := 0, 0; shard < job.MaxShards; shard++ {
		end = max(end, ends[shard])
		if shard < end {
			*s = append(*s, shard)
		}
	}
	return nil
}

func (s *Shards) String() string { return names.Ranges(*s) }

// Type names the value in help.
func (*Shards) Type() string { return "list" }

// Only returns the shard if there is exactly one, and else nil.
func (s *Shards) Only() *int {
	if len(*s) != 1 {
		return nil
	}
	return &(*s)[0]
}

// Has reports whether the shard is listed.
func (s *Shards) Has(shard int) bool {
	_, found := slices.BinarySearch(*s, shard)
	return found
}
