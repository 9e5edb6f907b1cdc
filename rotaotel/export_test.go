package rotaotel_test

import (
	"context"
	"errors"
	"net"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"

	"github.com/rota/rota/job"
	"github.com/rota/rota/rotaotel"
)

type collector struct {
	collect.UnimplementedTraceServiceServer
	spans chan *otlp.Span
}

func (c collector) Export(_ context.Context, r *collect.ExportTraceServiceRequest) (*collect.ExportTraceServiceResponse, error) {
	for _, span := range r.ResourceSpans[0].ScopeSpans[0].Spans {
		c.spans <- span
	}
	return &collect.ExportTraceServiceResponse{}, nil
}

const notUTF8 = "caf\xe9"

func panics(context.Context, job.Run) error { panic(notUTF8) }

func TestTextThatIsNotUTF8IsExported(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, received := grpc.NewServer(), collector{spans: make(chan *otlp.Span, 10)}
	collect.RegisterTraceServiceServer(server, received)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	exporter, err := otlptracegrpc.New(t.Context(), otlptracegrpc.WithEndpoint(listener.Addr().String()), otlptracegrpc.WithInsecure())
	require.NoError(t, err)
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter))
	defer func() { _ = provider.Shutdown(context.Background()) }()

	traced, bad := rotaotel.Middleware(provider), errors.New(notUTF8)
	fail := traced(func(context.Context, job.Run) error { return bad })
	require.Same(t, bad, fail(t.Context(), job.Run{}))
	for _, cause := range []error{bad, errors.Join(job.ErrShutdown, bad)} {
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(cause)
		require.Error(t, fail(ctx, job.Run{Job: notUTF8, ID: notUTF8, TaskID: notUTF8, Cause: notUTF8}))
	}
	func() {
		defer func() {
			require.Equal(t, notUTF8, recover())
			require.Contains(t, string(debug.Stack()), "rotaotel_test.panics", "the node reports where the panic began")
		}()
		_ = traced(panics)(t.Context(), job.Run{})
	}()

	require.NoError(t, provider.ForceFlush(t.Context()))
	require.Len(t, received.spans, 4)
	first := <-received.spans
	require.Equal(t, "caf\uFFFD", first.Status.Message)
	require.Equal(t, "*errors.errorString", first.Events[0].Attributes[0].Value.GetStringValue())
	require.Equal(t, "caf\uFFFD", first.Events[0].Attributes[1].Value.GetStringValue())
}
