// Package rotaotel traces runs with OpenTelemetry: one span for each attempt, which the
// handler's context carries.
//
// Each attempt begins a trace of its own. The attribute rota.run.id links the attempts of one run.
// Parameters and checkpoints are not recorded, as they may hold customers' data.
package rotaotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/rota/rota/job"
)

// Middleware returns a middleware for rota.Config. A nil provider means the global one.
//
// A span is named after its job or queue. An error or a panic marks it as failed, but
// a run that is only interrupted, as by a deploy, gets rota.interrupted instead.
func Middleware(provider trace.TracerProvider) job.Middleware {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	tracer := provider.Tracer("github.com/rota/rota/rotaotel")
	return func(next job.Handler) job.Handler {
		return func(ctx context.Context, run job.Run) error {
			// A span in the context is that of Node.Run, which would make one endless trace.
			ctx, span := tracer.Start(ctx, toValidUTF8(run.Job), trace.WithNewRoot(), trace.WithAttributes(attributes(run)...))
			// If End were deferred directly, it would record a panic's value without making it valid UTF-8.
			defer func() { span.End() }()
			err := errNoReturn
			defer func() {
				recordOutcome(ctx, span, err)
				if value := recover(); value != nil {
					recordException(span, reflect.TypeOf(value), fmt.Sprint(value))
					panic(value)
				}
			}()
			err = next(ctx, run)
			return err
		}
	}
}

var errNoReturn = errors.New("the handler panicked")

func attributes(run job.Run) []attribute.KeyValue {
	all := []attribute.KeyValue{
		text("rota.job", run.Job),
		text("rota.run.id", run.ID),
		text("rota.cause", cmp.Or(string(run.Cause), "schedule")),
		text("rota.scheduled_at", run.ScheduledAt.UTC().Format(time.RFC3339Nano)),
		attribute.Int("rota.shard", run.Shard),
		attribute.Int("rota.shards", run.Shards),
		attribute.Int("rota.attempt", run.Attempt),
		attribute.Bool("rota.recovered", run.Recovered),
	}
	if run.TaskID != "" {
		all = append(all, text("rota.task.id", run.TaskID))
	}
	return all
}

func recordOutcome(ctx context.Context, span trace.Span, err error) {
	cause := context.Cause(ctx)
	switch {
	case err == nil:
	case errors.Is(err, errNoReturn):
		span.SetStatus(codes.Error, err.Error())
	case errors.Is(cause, job.ErrShutdown), errors.Is(cause, job.ErrLeaseLost):
		span.SetAttributes(text("rota.interrupted", cause.Error()))
	case cause == nil && errors.Is(err, job.ErrShutdown) && askedToYield(ctx):
		span.SetAttributes(text("rota.interrupted", err.Error()))
	case errors.Is(err, job.ErrYield) && askedToYield(ctx) && !errors.Is(cause, job.ErrKilled) && !errors.Is(cause, job.ErrOverrun):
		span.SetAttributes(text("rota.interrupted", err.Error()))
	default:
		// The handler often says only "context canceled", and the cause says why.
		recordException(span, reflect.TypeOf(err), err.Error())
		span.SetStatus(codes.Error, toValidUTF8(cmp.Or(cause, err).Error()))
	}
}

func askedToYield(ctx context.Context) bool {
	select {
	case <-job.Yielding(ctx):
		return true
	default:
		return false
	}
}

// recordException adds the event that span.RecordError would, with a valid message.
func recordException(span trace.Span, kind reflect.Type, message string) {
	name := kind.String()
	if kind.PkgPath() != "" {
		name = kind.PkgPath() + "." + kind.Name()
	}
	span.AddEvent("exception", trace.WithAttributes(text("exception.type", name), text("exception.message", message)))
}

func text(key, value string) attribute.KeyValue { return attribute.String(key, toValidUTF8(value)) }

// toValidUTF8 must be applied to all text in a span. Protocol Buffers refuse a string that is not
// UTF-8, and the OTLP exporter then drops the whole batch.
func toValidUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
