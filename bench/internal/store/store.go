// Package store starts the servers that the benchmarks run against: each a fresh
// process on loopback, with fsync on and its data in a temporary folder.
package store

import (
	"context"
)

// Server is a running store.
type Server interface {
	// Address is host:port.
	Address() string
	// Requests counts, by the server's own books, the reads and writes so far.
	Requests(ctx context.Context) (int, error)
	// Close ends the process and removes its data.
	Close()
}
