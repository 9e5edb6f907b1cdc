package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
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
	lost bool
}

// direction is one way of a connection, and the faults that concern it.
type direction struct {
	packets      chan packet
	drops, holds func(Faults) bool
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
	if p.tls != nil {
		client, server = tls.Server(client, p.tls), tls.Client(server, p.tls)
	}
	c := conn{Proxy: p}
	c.life, c.end = context.WithCancel(p.ctx)
	requests := direction{
		packets: make(chan packet, inFlight),
		drops:   func(f Faults) bool { return f.DropRequests },
		holds:   func(f Faults) bool { return f.Hold },
	}
	replies := direction{
		packets: make(chan packet, inFlight),
		drops:   func(f Faults) bool { return f.DropReplies },
		holds:   func(Faults) bool { return false },
	}
	p.wg.Go(func() { c.readRequests(client, requests) })
	p.wg.Go(func() { c.readReplies(server, replies) })
	p.wg.Go(func() {
		c.deliver(requests, server)
		c.sleep(linger)
		c.end()
	})
	p.wg.Go(func() {
		c.deliver(replies, client)
		c.end()
	})
	<-c.life.Done()
	_, _ = client.Close(), server.Close()
}

// readRequests goes frame by frame, to take out the cancellations of held calls.
func (c conn) readRequests(client io.Reader, way direction) {
	defer close(way.packets)
	r := bufio.NewReaderSize(client, 32<<10)
	preface := make([]byte, prefaceSize)
	if _, err := io.ReadFull(r, preface); err != nil {
		return
	}
	c.queue(way, preface)
	var frames []byte
	for {
		header, err := r.Peek(headerSize)
		if err != nil {
			return
		}
		frame := make([]byte, frameSize(header))
		if _, err := io.ReadFull(r, frame); err != nil {
			return
		}
		if frame[3] == resetStream && c.state.Load().Hold {
			c.abandoned.Add(1)
		} else {
			frames = append(frames, frame...)
		}
		// Frames that came together go on together, which saves both sides system calls.
		next, _ := r.Peek(r.Buffered())
		if len(frames) > 0 && (len(next) < headerSize || len(next) < frameSize(next)) {
			c.queue(way, frames)
			frames = nil
		}
	}
}

func frameSize(header []byte) int {
	return headerSize + (int(header[0])<<16 | int(header[1])<<8 | int(header[2]))
}

func (c conn) readReplies(server io.Reader, way direction) {
	defer close(way.packets)
	buffer := make([]byte, 32<<10)
	for {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		c.queue(way, bytes.Clone(buffer[:n]))
	}
}

func (c conn) queue(way direction, data []byte) {
	faults := c.state.Load().Faults
	select {
	case way.packets <- packet{data, time.Now().Add(faults.Delay), way.drops(faults)}:
	case <-c.life.Done():
	}
}

// deliver passes packets on until there are no more. At the first that was lost
// it falls silent, and returns when the dropping ends.
func (c conn) deliver(way direction, to io.Writer) {
	for p := range way.packets {
		c.sleep(time.Until(p.due))
		c.waitOut(way.holds)
		if p.lost {
			c.waitOut(way.drops)
			return
		}
		// A side that has gone must not stop the other's traffic; its reader notices.
		_, _ = to.Write(p.data)
	}
}

func (c conn) waitOut(fault func(Faults) bool) {
	for state := c.state.Load(); fault(state.Faults); state = c.state.Load() {
		select {
		case <-state.replaced:
		case <-c.life.Done():
			return
		}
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
