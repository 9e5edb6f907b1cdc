package store

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rota/rota/registry"
)

// PageID names one page of one node's declarations.
type PageID struct {
	Node string
	Page int
}

// Declare stores pages of declarations, by number. Each is a JSON object from job name to spec.
// One value could not hold them all, and a key for each job of each node would be too many.
//
// A page that is too large is stored without its largest specs, whose jobs get a Refusal.
func (s *Session) Declare(ctx context.Context, pages map[int]string) error {
	for len(pages) > 0 {
		numbers, sent := slices.Collect(maps.Keys(pages)), pages
		results, err := s.ApplyEach(ctx, 0, len(numbers), func(i int) registry.Change {
			return edit(registry.PutLeased(declaredDir+s.ID()+"/"+strconv.Itoa(numbers[i]), []byte(sent[numbers[i]]))).change
		})
		if err != nil {
			return err
		}
		pages = nil
		for i, number := range numbers {
			var specs map[string]json.RawMessage
			if !results.TooLarge[i] || json.Unmarshal([]byte(sent[number]), &specs) != nil || len(specs) == 0 {
				continue
			}
			largest := slices.MaxFunc(slices.Collect(maps.Keys(specs)), func(a, b string) int { return len(specs[a]) - len(specs[b]) })
			s.storeRefusal(largest, fmt.Sprintf("its spec cannot be declared: %v (%d KiB)", ErrTooLarge, len(specs[largest])>>10))
			delete(specs, largest)
			set(&pages, number, string(encode(specs)))
		}
	}
	return nil
}

// LastDeclared returns the revision of the newest page. A cache must reach that revision
// to know of every job that a node has stopped declaring.
func (s *Store) LastDeclared(ctx context.Context) (int64, error) {
	return s.conn.LastRevision(ctx, registry.Dir(declaredDir))
}

// Declared reads the live nodes' declarations: by job, the nodes that declare each
// distinct spec. With a name, it keeps only that job's.
func (s *Store) Declared(ctx context.Context, only string) (map[string]map[string][]string, error) {
	nodesOf := map[string][]string{}
	quoted := string(encode(only))
	err := s.scan(ctx, declaredDir, func(key string, e Entry) {
		if page := string(e.Value); only == "" || strings.Contains(page, quoted) {
			node, _, _ := splitNumber[int](key[len(declaredDir):])
			nodesOf[page] = append(nodesOf[page], node)
		}
	})
	declared := map[string]map[string][]string{}
	for page, nodes := range nodesOf {
		var specs map[string]json.RawMessage
		_ = json.Unmarshal([]byte(page), &specs) // A corrupt page declares nothing.
		for name, spec := range specs {
			if only == "" || name == only {
				variants := declared[name]
				set(&variants, string(spec), append(variants[string(spec)], nodes...))
				declared[name] = variants
			}
		}
	}
	return declared, err
}
