package client

import (
	"context"
	"maps"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Priority orders a topic's backlog. The zero value means PriorityNormal.
type Priority = leatv1.Priority

// The priorities. A higher priority is delivered first; a lower one still gets a weighted share.
const (
	PriorityHigh   = leatv1.Priority_PRIORITY_HIGH
	PriorityNormal = leatv1.Priority_PRIORITY_NORMAL
	PriorityLow    = leatv1.Priority_PRIORITY_LOW
)

// Message is a published or received message. Every field is optional.
type Message struct {
	// Data is the payload. Data, Key and Attributes together are limited to 1 MiB.
	Data []byte
	// Key is the ordering key. A group receives messages with the same Key one at a time, in
	// publish order.
	Key string
	// Attributes are up to 64 named strings, which a group's filter can read.
	Attributes map[string]string

	// IdempotencyKey deduplicates messages: one with the Key and IdempotencyKey of another within
	// the topic's dedup_window is not stored. The client's own retries do not need it. This field
	// and the next four apply only to publishing to a topic.
	IdempotencyKey string
	// Delay postpones delivery by this duration.
	Delay time.Duration
	// DeliverTime postpones delivery until this time.
	DeliverTime time.Time
	// TTL is the time from when the message is due until it expires. Zero means no expiry.
	TTL time.Duration
	// Priority is the message's priority in the backlog.
	Priority Priority

	// ID is the id that Publish returned. This field and those after it are set on received
	// messages, and ignored by publishing.
	ID string
	// Attempt is the group's delivery attempt for the message, starting at 1.
	Attempt int
	// PublishTime is when the message was published.
	PublishTime time.Time
	// Channel is the channel of a broadcast message.
	Channel string
	// Cursor is set by Follow, for FromCursor. Resuming from it skips no later message, but may
	// return messages of the same frame again.
	Cursor string
}

// toProto fills target, which then shares memory with m, and adds the trace context of ctx.
// A channel message without a key or attributes gets none: Redis subscribers receive it as its raw
// payload, which an attribute would turn into an envelope.
func (m *Message) toProto(ctx context.Context, dest destination, target *leatv1.Message) error {
	if err := m.validateUTF8(); err != nil {
		return err
	}
	target.Data = m.Data
	target.Key = m.Key
	if dest.channel == "" || m.Key != "" || len(m.Attributes) > 0 {
		target.Attributes = injectTraceContext(ctx, m.Attributes)
	}
	target.IdempotencyKey = m.IdempotencyKey
	target.Priority = m.Priority
	target.Delay = toOptionalDuration(m.Delay)
	target.Ttl = toOptionalDuration(m.TTL)
	target.DeliverTime = toOptionalTimestamp(m.DeliverTime)
	return nil
}

func (m *Message) validateUTF8() error {
	const format = "%s must be valid UTF-8, got %.64q: put binary values in the payload"
	if !utf8.ValidString(m.Key) {
		return newInvalidError(format, "key", m.Key)
	}
	if !utf8.ValidString(m.IdempotencyKey) {
		return newInvalidError(format, "idempotency_key", m.IdempotencyKey)
	}
	if len(m.Attributes) == 0 {
		return nil // avoids initializing a map iterator
	}
	for name, value := range m.Attributes {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return newInvalidError(format, "attributes", name+"="+value)
		}
	}
	return nil
}

func (m *Message) fromProto(delivery *leatv1.Delivery) {
	m.Data = delivery.GetData()
	m.Key = delivery.GetKey()
	m.Attributes = delivery.GetAttributes()
	m.ID = delivery.GetId()
	m.Attempt = int(delivery.GetAttempt())
	m.Channel = delivery.GetChannel()
	if publishTime := delivery.GetPublishTime(); publishTime != nil {
		m.PublishTime = publishTime.AsTime()
	}
}

func toOptionalDuration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}

func toOptionalTimestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

const (
	traceParentAttribute = "traceparent"
	maxAttributeCount    = 64
)

// injectTraceContext returns a copy of attributes with the span context of ctx. It returns
// attributes unchanged if they already have a traceparent, or would exceed maxAttributeCount.
func injectTraceContext(ctx context.Context, attributes map[string]string) map[string]string {
	if !trace.SpanContextFromContext(ctx).IsValid() || attributes[traceParentAttribute] != "" {
		return attributes
	}
	carrier := make(propagation.MapCarrier, len(attributes)+2)
	maps.Copy(carrier, attributes)
	propagation.TraceContext{}.Inject(ctx, carrier)
	if len(carrier) > maxAttributeCount {
		return attributes
	}
	return carrier
}

// TraceContext returns ctx with the publisher's span as the remote parent, if the message has a
// traceparent attribute. The context of a Handler already has it.
func (m *Message) TraceContext(ctx context.Context) context.Context {
	if m.Attributes[traceParentAttribute] == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(m.Attributes))
}
