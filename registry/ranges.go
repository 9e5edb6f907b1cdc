package registry

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// pageKeys is the most keys that List and Scan read in one call.
const pageKeys = 10_000

// Range is the keys in [From, To). An empty To is the end of the Conn's prefix.
type Range struct{ From, To string }

// Dir returns the range of the keys that start with dir.
func Dir(dir string) Range {
	if dir == "" {
		return Range{}
	}
	return Range{dir, clientv3.GetPrefixRangeEnd(dir)}
}

// bounds returns a range as etcd names it.
func (c *Conn) bounds(r Range) (from, to string) {
	if r.To == "" {
		return c.prefix + r.From, clientv3.GetPrefixRangeEnd(c.prefix)
	}
	return c.prefix + r.From, c.prefix + r.To
}

// Query is a read of a range. Whatever the limit, etcd walks its index over all of the range.
type Query struct {
	Range
	// Limit is the most keys to return, or 0 for all.
	Limit int
	// CountOnly leaves out the keys and values, and KeysOnly the values.
	CountOnly, KeysOnly bool
	// NewestFirst orders by the revision of the last write, and not by key.
	NewestFirst bool
}

// Page is the answer to a Query.
type Page struct {
	// Count is how many keys the range holds, and More means that the limit left some out.
	Count int
	More  bool
	// Revision is etcd's at the time of the read.
	Revision int64

	kvs       []*mvccpb.KeyValue
	prefixLen int
}

func (c *Conn) pageOf(resp *etcdserverpb.RangeResponse, revision int64) Page {
	return Page{int(resp.Count), resp.More, revision, resp.Kvs, len(c.prefix)}
}

// Len returns how many keys the page holds.
func (p Page) Len() int { return len(p.kvs) }

// Bytes returns the length of the page's keys and values together.
func (p Page) Bytes() (n int) {
	for _, kv := range p.kvs {
		n += len(kv.Key) + len(kv.Value)
	}
	return n
}

// All yields the page's keys in order, without dir, with which each must start.
func (p Page) All(dir string) iter.Seq2[string, Entry] {
	return func(yield func(string, Entry) bool) {
		for _, kv := range p.kvs {
			if !yield(string(kv.Key[p.prefixLen+len(dir):]), entryOf(kv)) {
				return
			}
		}
	}
}

// After returns the first possible key after the page's first n.
func (p Page) After(n int) string { return string(p.kvs[n-1].Key[p.prefixLen:]) + "\x00" }

// Query answers up to MaxOps queries at one revision.
func (c *Conn) Query(ctx context.Context, queries ...Query) ([]Page, error) {
	ops := make([]clientv3.Op, len(queries))
	for i, q := range queries {
		from, to := c.bounds(q.Range)
		options := []clientv3.OpOption{clientv3.WithRange(to), clientv3.WithLimit(int64(q.Limit))}
		if q.CountOnly {
			options = append(options, clientv3.WithCountOnly())
		}
		if q.KeysOnly {
			options = append(options, clientv3.WithKeysOnly())
		}
		if q.NewestFirst {
			options = append(options, clientv3.WithSort(clientv3.SortByModRevision, clientv3.SortDescend))
		}
		ops[i] = clientv3.OpGet(from, options...)
	}
	resp, err := c.txn(ctx, listing, nil, ops...)
	pages := make([]Page, len(queries))
	for i := 0; i < len(pages) && err == nil; i++ {
		pages[i] = c.pageOf(resp.Responses[i].GetResponseRange(), resp.Header.Revision)
	}
	return pages, err
}

// Count returns how many keys a directory holds.
func (c *Conn) Count(ctx context.Context, dir string) (int, error) {
	pages, err := c.Query(ctx, Query{Range: Dir(dir), CountOnly: true})
	return pages[0].Count, err
}

// LastRevision returns the revision of the newest key in a range, or 0.
func (c *Conn) LastRevision(ctx context.Context, r Range) (int64, error) {
	pages, err := c.Query(ctx, Query{Range: r, Limit: 1, KeysOnly: true, NewestFirst: true})
	if pages[0].Len() == 0 {
		return 0, err
	}
	return pages[0].kvs[0].ModRevision, nil
}

// Page reads the first keys of a range at a revision, or at the latest if that is 0.
// It returns nil if etcd does not have that revision.
func (c *Conn) Page(ctx context.Context, r Range, revision int64, limit int) (*Page, error) {
	from, to := c.bounds(r)
	return c.retry(ctx, listing, func(ctx context.Context) (*Page, error) {
		resp, err := c.client.Get(ctx, from, clientv3.WithRange(to), clientv3.WithRev(revision), clientv3.WithLimit(int64(limit)))
		switch {
		case errors.Is(err, rpctypes.ErrCompacted), errors.Is(err, rpctypes.ErrFutureRev):
			return nil, nil
		case err != nil:
			return nil, err
		}
		return new(c.pageOf((*etcdserverpb.RangeResponse)(resp), resp.Header.Revision)), nil
	})
}

// List reads a range at one revision, which it returns.
func (c *Conn) List(ctx context.Context, r Range) (_ map[string]Entry, revision int64, _ error) {
	entries := map[string]Entry{}
	for rest := r; ; {
		page, err := c.Page(ctx, rest, revision, pageKeys)
		if err != nil {
			return nil, 0, err
		}
		if page == nil {
			return c.List(ctx, r)
		}
		revision = cmp.Or(revision, page.Revision)
		for key, e := range page.All("") {
			entries[key] = e
		}
		if !page.More {
			return entries, revision, nil
		}
		rest.From = page.After(page.Len())
	}
}

// Scan calls each with the keys of a range in order. It reads a page at a time, and not
// all at one revision.
func (c *Conn) Scan(ctx context.Context, r Range, each func(key string, e Entry)) error {
	return c.pages(ctx, r, func(page *Page) error {
		for key, e := range page.All("") {
			each(key, e)
		}
		return nil
	})
}

func (c *Conn) pages(ctx context.Context, r Range, each func(*Page) error) error {
	for {
		page, err := c.Page(ctx, r, 0, pageKeys)
		if err == nil {
			err = each(page)
		}
		if err != nil || !page.More {
			return err
		}
		r.From = page.After(page.Len())
	}
}
