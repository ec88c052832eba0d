package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
)

const exportFailureLogInterval = time.Minute

// Tracing creates spans and propagates trace context. The zero Tracing propagates, but exports no spans.
type Tracing struct {
	provider *sdktrace.TracerProvider // nil if no spans are exported
	tracer   trace.Tracer
	log      *slog.Logger
}

// NewTracing configures span export from the standard OTEL_* variables, without connecting to a collector. An
// invalid variable is logged and ignored, as the OpenTelemetry specification requires.
func NewTracing(ctx context.Context, version string, log *slog.Logger) *Tracing {
	if !isExportEnabled(log) {
		return &Tracing{}
	}
	exporter, err := newExporter(ctx, log)
	if err != nil {
		log.WarnContext(ctx, "cannot create the OTLP exporter; no spans are exported", "error", err)
		return &Tracing{}
	}
	// On an error, resource.New still returns the attributes that it could parse.
	brokerResource, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "leat"), attribute.String("service.version", version)),
		resource.WithFromEnv())
	if err != nil {
		log.WarnContext(ctx, invalidVariableMessage, "variable", "OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	exporter = &loggingExporter{
		SpanExporter: exporter, log: log, failureLog: rate.Sometimes{Interval: exportFailureLogInterval},
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter, readBatchOptions(log)...), sdktrace.WithResource(brokerResource))
	return &Tracing{provider: provider, tracer: provider.Tracer("github.com/leatmq/leat"), log: log}
}

// loggingExporter reports export failures to the broker's log. The SDK would write each one to stderr.
type loggingExporter struct {
	sdktrace.SpanExporter
	log        *slog.Logger
	failureLog rate.Sometimes
}

func (e *loggingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil {
		e.failureLog.Do(func() {
			e.log.WarnContext(ctx, "cannot export spans", "span_count", len(spans), "error", err)
		})
	}
	return nil
}

// Close exports the buffered spans, until ctx is done.
func (t *Tracing) Close(ctx context.Context) {
	if t.provider == nil {
		return
	}
	if err := t.provider.Shutdown(ctx); err != nil {
		t.log.WarnContext(ctx, "cannot export the remaining spans", "error", err)
	}
}

// StartSpan starts a server span as a child of the span in headers. The span is nil if no spans are exported.
func (t *Tracing) StartSpan(ctx context.Context, name string, headers TraceHeaders) (context.Context, trace.Span) {
	if t.provider == nil {
		return ctx, nil
	}
	return t.tracer.Start(headers.extract(ctx), name, trace.WithSpanKind(trace.SpanKindServer))
}

// EndSpan ends a span from StartSpan with the outcome of request. err is the error that the caller receives.
func EndSpan(span trace.Span, protocol string, request any, err error) {
	defer span.End()
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.String("rpc.system.name", protocol), attribute.String("messaging.system", "leat"))
	if err != nil {
		// The names in a rejected request have unbounded length, so they are not recorded.
		span.SetAttributes(attribute.String("error.type", apierror.GetCode(err).String()))
		span.SetStatus(otelcodes.Error, err.Error())
		return
	}
	const destinationKey = attribute.Key("messaging.destination.name")
	if publish, ok := request.(*leatv1.PublishRequest); ok {
		span.SetAttributes(
			destinationKey.String(cmp.Or(publish.GetTopic(), publish.GetChannel())),
			attribute.Int("messaging.batch.message_count", len(publish.GetMessages())))
		return
	}
	if topicRequest, ok := request.(interface{ GetTopic() string }); ok {
		span.SetAttributes(destinationKey.String(topicRequest.GetTopic()))
	}
	if groupRequest, ok := request.(interface{ GetGroup() string }); ok {
		span.SetAttributes(attribute.String("messaging.consumer.group.name", groupRequest.GetGroup()))
	}
}
