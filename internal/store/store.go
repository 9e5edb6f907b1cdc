package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rota/rota/internal/errkind"
	"github.com/rota/rota/internal/names"
	"github.com/rota/rota/registry"
)

// Callers need these of package registry's too.
type (
	// Entry is a stored value. The zero Entry is an absent key.
	Entry = registry.Entry
	// Reporter is told when an activity keeps failing, and with a nil error when it works.
	Reporter = registry.Reporter
	// Member is what one etcd endpoint says about itself.
	Member = registry.Member
)

// Writing is the activity that a Reporter is told of when writes fail.
const Writing = registry.Writing

var (
	// ErrCorrupt means that a stored value cannot be read.
	ErrCorrupt = errkind.ErrCorrupt
	// ErrTooLarge means that etcd can never take a write, because of its size.
	ErrTooLarge = registry.ErrTooLarge
)

// CheckClient is registry.CheckClient.
func CheckClient(client *clientv3.Client) error { return registry.CheckClient(client) }

// FromLearner is registry.FromLearner.
func FromLearner(err error) bool { return registry.FromLearner(err) }

// Store is one namespace in etcd. It is safe for concurrent use.
type Store struct {
	conn      *registry.Conn
	namespace string
	// windows, if set, replaces the reading of open windows.
	windows   WindowsReader
	meter     meter
	admission admission
}

// NewStore returns the namespace's store. The caller owns the client. With no reporter,
// a call fails at once on an error that waiting does not fix.
func NewStore(client *clientv3.Client, namespace string, report Reporter) *Store {
	return newStore(registry.NewConn(client, root+names.Escape(namespace)+"/", report), namespace)
}

func newStore(conn *registry.Conn, namespace string) *Store {
	return &Store{
		conn: conn, namespace: namespace,
		meter: meter{prefixLen: len(conn.Prefix())}, admission: admission{reading: make(chan struct{}, 1)},
	}
}

// Members asks each of the client's endpoints, with one try.
func (s *Store) Members(ctx context.Context) []Member { return s.conn.Members(ctx) }

// scan calls each with the keys of a directory in order. They are not all read at one revision.
func (s *Store) scan(ctx context.Context, dir string, each func(key string, e Entry)) error {
	return s.conn.Scan(ctx, registry.Dir(dir), each)
}

// list reads a directory at one revision.
func (s *Store) list(ctx context.Context, dir string) (map[string]Entry, error) {
	entries, _, err := s.conn.List(ctx, registry.Dir(dir))
	return entries, err
}

func countOf(dir string) registry.Query {
	return registry.Query{Range: registry.Dir(dir), CountOnly: true}
}

// encode marshals one of Rota's own types, none of which can fail to marshal
// once its times are within the years 0 to 9999.
func encode[T any](v T) []byte {
	data, _ := json.Marshal(v)
	return data
}

// decode reads the value stored under key.
func decode[T any](key string, e Entry) (v T, _ error) {
	if err := json.Unmarshal(e.Value, &v); err != nil {
		return v, fmt.Errorf("%w: %s: %w", ErrCorrupt, key, err)
	}
	return v, nil
}

// set stores a value in a map that may be nil.
func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// Dump calls each with every whole key of the namespace, in order.
func (s *Store) Dump(ctx context.Context, each func(key string, value []byte)) error {
	return s.scan(ctx, "", func(key string, e Entry) { each(s.conn.Prefix()+key, e.Value) })
}

// Namespaces returns the namespaces in this etcd. It reads one key of each.
func (s *Store) Namespaces(ctx context.Context) (all []string, _ error) {
	conn := s.conn.WithPrefix(root)
	for rest := (registry.Range{}); ; {
		page, err := conn.Page(ctx, rest, 0, 1)
		if err != nil || page.Len() == 0 {
			return all, err
		}
		rest.From = page.After(1)
		if name, _, inside := strings.Cut(rest.From, "/"); inside {
			all, rest.From = append(all, names.Unescape(name)), registry.Dir(name+"/").To
		}
	}
}
