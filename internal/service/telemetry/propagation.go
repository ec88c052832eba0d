package telemetry

import (
	"context"
	"maps"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
)

// The W3C Trace Context names, used both as request headers and as message attributes.
const (
	TraceParentKey = "traceparent"
	TraceStateKey  = "tracestate"
)

const (
	// attributeFramingBytes is an upper bound on the protobuf overhead of one attribute: its tags and lengths, and
	// the growth of its message's length prefix.
	attributeFramingBytes = 16
	// maxTraceStateBytes is the size that W3C requires every hop to propagate. A longer tracestate is dropped,
	// because it would be stored once for each message of a batch.
	maxTraceStateBytes = 512
)

// TraceHeaders has the unparsed W3C Trace Context headers of a request.
type TraceHeaders struct {
	Parent string
	State  string
}

// extract returns ctx with the caller's span context, if the headers are valid.
func (h TraceHeaders) extract(ctx context.Context) context.Context {
	if h.Parent == "" {
		return ctx
	}
	carrier := propagation.MapCarrier{TraceParentKey: h.Parent, TraceStateKey: h.State}
	return propagation.TraceContext{}.Extract(ctx, carrier)
}

// InjectTraceContext adds trace attributes to the messages of a validated request. They identify the span in ctx if
// spans are exported, and otherwise the caller's span in headers.
func (t *Tracing) InjectTraceContext(ctx context.Context, headers TraceHeaders, request *leatv1.PublishRequest) {
	if t.provider == nil {
		ctx = headers.extract(ctx)
	}
	spanContext := trace.SpanContextFromContext(ctx)
	if !spanContext.IsValid() {
		return
	}
	// An unsampled trace that starts in the broker is not stored.
	isRootSpan := t.provider != nil && !spanContext.IsSampled() &&
		!trace.SpanContextFromContext(headers.extract(ctx)).IsRemote()
	if isRootSpan {
		return
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	addTraceAttributes(request, carrier)
}

// addTraceAttributes copies carrier into each message that has no trace attribute. It keeps request within every
// limit: a message that is close to one receives only traceparent, or nothing.
func addTraceAttributes(request *leatv1.PublishRequest, carrier propagation.MapCarrier) {
	if len(carrier[TraceStateKey]) > maxTraceStateBytes {
		delete(carrier, TraceStateKey)
	}
	candidates := [...]traceAttributes{
		newTraceAttributes(carrier),
		newTraceAttributes(map[string]string{TraceParentKey: carrier[TraceParentKey]}),
	}
	availableBytes := limits.MaxRequestBytes - request.SizeVT()
	for _, message := range request.GetMessages() {
		if hasTraceAttribute(message) || (request.GetChannel() != "" && isRawPayload(message)) {
			continue
		}
		for _, candidate := range candidates {
			encodedBytes := candidate.byteCount + len(candidate.values)*attributeFramingBytes
			if encodedBytes <= availableBytes && candidate.fitsIn(message) {
				candidate.addTo(message)
				availableBytes -= encodedBytes
				break
			}
		}
	}
}

func hasTraceAttribute(message *leatv1.Message) bool {
	_, hasParent := message.GetAttributes()[TraceParentKey]
	_, hasState := message.GetAttributes()[TraceStateKey]
	return hasParent || hasState
}

// isRawPayload reports whether message, on a channel, can reach SSUBSCRIBE clients as its payload alone. Adding an
// attribute would wrap it in an envelope.
func isRawPayload(message *leatv1.Message) bool {
	return message.GetKey() == "" && len(message.GetAttributes()) == 0
}

// traceAttributes is a set of attributes and its size, as counted against limits.MaxMessageBytes.
type traceAttributes struct {
	values    map[string]string
	byteCount int
}

func newTraceAttributes(values map[string]string) traceAttributes {
	return traceAttributes{values: values, byteCount: limits.MessageBytes(&leatv1.Message{Attributes: values})}
}

func (a traceAttributes) fitsIn(message *leatv1.Message) bool {
	return len(message.GetAttributes())+len(a.values) <= limits.MaxAttributes &&
		limits.MessageBytes(message)+a.byteCount <= limits.MaxMessageBytes
}

func (a traceAttributes) addTo(message *leatv1.Message) {
	if len(message.GetAttributes()) == 0 {
		// No later step modifies a message's attributes, so the messages of a batch can share one map.
		message.Attributes = a.values
		return
	}
	maps.Copy(message.GetAttributes(), a.values)
}
