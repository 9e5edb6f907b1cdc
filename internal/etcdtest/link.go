package etcdtest

import (
	"context"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

// Link puts faults between one client and etcd, call by call, so that a test can
// aim at one write or one watch. The zero Link passes everything.
type Link struct {
	cut     atomic.Bool
	silence atomic.Int64
	deaf    atomic.Bool
	txn     atomic.Pointer[TxnHook]
	// Calls counts the client's calls, but for keep-alives and watches.
	Calls atomic.Int64
	// Logins counts those calls that check a password.
	Logins atomic.Int64
}

// TxnHook stands in for a transaction. send passes it to etcd.
type TxnHook func(ctx context.Context, txn *etcdserverpb.TxnRequest, send func(context.Context) error) error

// Cut makes calls and open streams hang, as behind a partition, until Cut(false).
func (l *Link) Cut(cut bool) {
	l.cut.Store(cut)
	l.silence.Add(1)
}

// SilenceWatches makes the open watches hang for ever. New ones work.
func (l *Link) SilenceWatches() { l.silence.Add(1) }

// Deafen makes all watches hang, new ones too, until Deafen(false).
func (l *Link) Deafen(deaf bool) {
	l.deaf.Store(deaf)
	l.silence.Add(1)
}

// OnTxn sets the hook; nil removes it.
func (l *Link) OnTxn(hook TxnHook) { l.txn.Store(&hook) }

// Options returns what Dial needs to use the link.
func (l *Link) Options() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(l.unary), grpc.WithChainStreamInterceptor(l.stream)}
}

func (l *Link) unary(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	l.Calls.Add(1)
	if _, ok := req.(*etcdserverpb.AuthenticateRequest); ok {
		l.Logins.Add(1)
	}
	if l.cut.Load() {
		return Hang(ctx)
	}
	send := func(ctx context.Context) error { return invoke(ctx, method, req, reply, cc, opts...) }
	if txn, ok := req.(*etcdserverpb.TxnRequest); ok {
		if hook := l.txn.Load(); hook != nil && *hook != nil {
			return (*hook)(ctx, txn, send)
		}
	}
	return send(ctx)
}

func (l *Link) stream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string,
	open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	silence := l.silence.Load()
	if l.cut.Load() {
		return nil, Hang(ctx)
	}
	stream, err := open(ctx, desc, cc, method, opts...)
	if err != nil {
		return nil, err
	}
	if desc.StreamName == "Watch" {
		return &watchStream{stream, l, silence}, nil
	}
	return &requestStream{stream, l}, nil
}

// requestStream is a stream, such as one of keep-alives, that etcd answers request by request.
type requestStream struct {
	grpc.ClientStream
	link *Link
}

func (r *requestStream) SendMsg(m any) error {
	if r.link.cut.Load() {
		return Hang(r.Context())
	}
	return r.ClientStream.SendMsg(m)
}

type watchStream struct {
	grpc.ClientStream
	link    *Link
	silence int64
}

func (w *watchStream) RecvMsg(m any) error {
	err := w.ClientStream.RecvMsg(m)
	if err == nil && (w.link.deaf.Load() || w.link.silence.Load() != w.silence) {
		return Hang(w.Context())
	}
	return err
}

// Hang waits as a call does that gets no answer.
func Hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}
