package names

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rota/rota/internal/errkind"
)

// Shards writes shards, which are in order, as "shards 0-3,7". None stands for all.
func Shards(shards []int) string {
	switch len(shards) {
	case 0:
		return "all shards"
	case 1:
		return "shard " + strconv.Itoa(shards[0])
	}
	return "shards " + Ranges(shards)
}

// Ranges writes numbers, which are in order, as "0-3,7".
func Ranges(numbers []int) string {
	var parts []string
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		part := strconv.Itoa(numbers[0])
		if n > 1 {
			part += "-" + strconv.Itoa(numbers[n-1])
		}
		parts, numbers = append(parts, part), numbers[n:]
	}
	return strings.Join(parts, ",")
}

// Time writes a time in full, as the command line accepts it.
func Time(t time.Time) string { return t.Format(time.RFC3339Nano) }

// SortedSet returns the shards in order, each once.
func SortedSet(shards []int) []int { return slices.Compact(slices.Sorted(slices.Values(shards))) }

// RefuseEmpty refuses a list of shards that is empty but not nil. A nil list means all
// shards, and a caller whose list came out empty does not want that.
func RefuseEmpty(shards []int) error {
	if shards != nil && len(shards) == 0 {
		return errkind.Invalidf("the list of shards is empty; list some, or give no list")
	}
	return nil
}

// PickShards checks a caller's list against a job's shard count. It returns the shards in
// order, or nil if they are all of them.
func PickShards(shards []int, count int) ([]int, error) {
	if err := RefuseEmpty(shards); err != nil {
		return nil, err
	}
	shards = SortedSet(shards)
	for _, shard := range shards {
		if shard < 0 || shard >= count {
			return nil, errkind.NotFoundf("there is no shard %d; the job has shards 0 to %d", shard, count-1)
		}
	}
	if len(shards) == count {
		return nil, nil
	}
	return shards, nil
}
