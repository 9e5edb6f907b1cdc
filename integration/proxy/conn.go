package proxy

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"time"
)

const (
	// From RFC 9113: a frame's header has its payload's length in three bytes, then its type.
	prefaceSize = 24
	headerSize  = 9
	resetStream = 0x3

	// linger lets the server act on a dead client's requests before it sees the close.
	linger = time.Second
	// inFlight is how many packets may wait in one direction before the sender must.
	inFlight = 4096
)

type packet struct {
	data []byte
	due  time.Time
}

// conn is one client's connection and its twin to the server.
type conn struct {
	*Proxy
	// life ends when both sides are to be closed.
	life context.Context
	end  context.CancelFunc
}

func (p *Proxy) serve(client net.Conn) {
	server, err := new(net.Dialer).DialContext(p.ctx, "tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	c := conn{Proxy: p}
	c.life, c.end = context.WithCancel(p.ctx)
	requests, replies := make(chan packet, inFlight), make(chan packet, inFlight)
	p.wg.Go(func() { c.readRequests(client, requests) })
	p.wg.Go(func() { c.readReplies(server, replies) })
	p.wg.Go(func() {
		c.deliver(requests, server, func(f Faults) (drop, hold bool) { return f.Cut, f.Hold })
		c.sleep(linger)
		c.end()
	})
	p.wg.Go(func() {
		c.deliver(replies, client, func(f Faults) (drop, hold bool) { return f.Cut || f.DropReplies, false })
		c.end()
	})
	<-c.life.Done()
	_, _ = client.Close(), server.Close()
}

// readRequests goes frame by frame, to take out the cancellations of held calls.
func (c conn) readRequests(client io.Reader, out chan<- packet) {
	defer close(out)
	r := bufio.NewReader(client)
	for size, first := prefaceSize, true; ; first = false {
		if !first {
			header, err := r.Peek(headerSize)
			if err != nil {
				return
			}
			size = headerSize + (int(header[0])<<16 | int(header[1])<<8 | int(header[2]))
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(r, frame); err != nil {
			return
		}
		if !first && frame[3] == resetStream && c.state.Load().Hold {
			c.abandoned.Add(1)
		} else {
			c.queue(out, frame)
		}
	}
}

func (c conn) readReplies(server io.Reader, out chan<- packet) {
	defer close(out)
	buffer := make([]byte, 32<<10)
	for {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		c.queue(out, bytes.Clone(buffer[:n]))
	}
}

func (c conn) queue(out chan<- packet, data []byte) {
	select {
	case out <- packet{data, time.Now().Add(c.state.Load().Delay)}:
	case <-c.life.Done():
	}
}

// deliver passes packets on until there are no more, or it has dropped one and
// the faults have changed since.
func (c conn) deliver(in <-chan packet, to io.Writer, fate func(Faults) (drop, hold bool)) {
	for p := range in {
		c.sleep(time.Until(p.due))
		for {
			state := c.state.Load()
			drop, hold := fate(state.Faults)
			if !drop && !hold {
				break
			}
			select {
			case <-state.replaced:
			case <-c.life.Done():
				return
			}
			if drop {
				c.end()
				return
			}
		}
		// A side that has gone must not stop the other's traffic; its reader notices.
		_, _ = to.Write(p.data)
	}
}

func (c conn) sleep(d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-c.life.Done():
		}
	}
}
