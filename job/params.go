package job

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// ParseShardParams reads ElasticJob's "0=AAAA,1=BBBB" into Spec.ShardParams.
//
// Items may come in any order and leave gaps, which become "". Space around
// numbers and values is dropped, as is an empty item. A value runs to the next
// comma, so it may contain "=". A shard named twice is an error.
func ParseShardParams(text string) ([]string, error) {
	var params []string
	seen := map[int]bool{}
	for item := range strings.SplitSeq(strings.TrimPrefix(text, "\uFEFF"), ",") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		shard, value, err := parseItem(item)
		if err != nil {
			return nil, fmt.Errorf("job: shard parameter %.40q: %w", item, err)
		}
		if seen[shard] {
			return nil, fmt.Errorf("job: shard parameter %.40q: shard %d is named twice", item, shard)
		}
		seen[shard] = true
		params = append(params, make([]string, max(0, shard+1-len(params)))...)
		params[shard] = value
	}
	return params, nil
}

// wrongSeparator finds a character that was typed instead of a comma, which would make two items
// read as one.
var wrongSeparator = regexp.MustCompile(`([，、;；\t\r\n]) *\d+ *=`)

func parseItem(item string) (shard int, value string, err error) {
	number, value, ok := strings.Cut(item, "=")
	if !ok {
		return 0, "", fmt.Errorf("want <shard>=<value>, with an ASCII %q", '=')
	}
	number = strings.TrimSpace(number)
	shard, err = strconv.Atoi(number)
	if err != nil || shard < 0 || shard >= MaxShards {
		return 0, "", fmt.Errorf("%.20q is not a shard number from 0 to %d", number, MaxShards-1)
	}
	value = strings.TrimSpace(value)
	if separator := wrongSeparator.FindStringSubmatch(value); separator != nil {
		return 0, "", fmt.Errorf("%q is not a separator; put an ASCII comma between two items", []rune(separator[1])[0])
	}
	return shard, value, nil
}
