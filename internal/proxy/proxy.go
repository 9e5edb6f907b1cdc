// Package proxy puts network faults between a gRPC client and a server on loopback.
//
// It knows HTTP/2 framing, though no more, and must end TLS to see that. Faults apply to
// all of a proxy's connections, old and new.
package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Faults says what a proxy does to traffic. The zero value passes everything.
type Faults struct {
	// DropRequests and DropReplies drop new traffic one way, and tell neither side.
	DropRequests, DropReplies bool
	// Hold keeps requests back until it is lifted. They are then delivered even if
	// the client has cancelled them or died, as if that news were later still.
	Hold bool
	// Delay is added in each direction.
	Delay time.Duration
}

// Cut is a partition.
var Cut = Faults{DropRequests: true, DropReplies: true}

// Proxy forwards one loopback port to one address. It is safe for concurrent use.
type Proxy struct {
	listener net.Listener
	target   string
	// tls, if set, serves both sides.
	tls  *tls.Config
	ctx  context.Context
	stop context.CancelFunc
	wg   sync.WaitGroup

	state     atomic.Pointer[state]
	abandoned atomic.Int64
}

type state struct {
	Faults
	// replaced is closed by the next Set.
	replaced chan struct{}
}

// Start returns a proxy to the target, which need not be listening yet.
func Start(target string) (*Proxy, error) { return StartTLS(target, nil) }

// StartTLS is Start with TLS to the client and to the server, unless config is nil.
func StartTLS(target string, config *tls.Config) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, tls: config}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.state.Store(&state{replaced: make(chan struct{})})
	p.wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Address is where clients connect, as host:port.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Set replaces the faults. Once it ends a drop, connections that have lost bytes
// are closed, as they could not carry on.
func (p *Proxy) Set(faults Faults) {
	close(p.state.Swap(&state{faults, make(chan struct{})}).replaced)
}

// Abandoned counts the calls that clients have given up on during a Hold.
func (p *Proxy) Abandoned() int { return int(p.abandoned.Load()) }

// Close ends all connections and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.stop()
	_ = p.listener.Close()
	p.wg.Wait()
}
