// Package frame builds the deliveries of one response. It imports store/entry, base and gen.
package frame

import (
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/store/entry"
)

const estimatedIDAndTokenBytes = 88

// Frame converts stored messages into the deliveries of one stream frame or unary response.
type Frame struct {
	Deliveries []*leatv1.Delivery
	// Bytes is an upper bound on the encoded size of Deliveries.
	Bytes int

	encoder ident.TokenEncoder
	asText  bool
	// preallocated are the unused deliveries of the latest bulk allocation.
	preallocated []leatv1.Delivery
	// Consecutive messages with the same publish time share lastPublishTime.
	lastPublishMs   int64
	lastPublishTime *timestamppb.Timestamp
}

// New returns a frame with capacity for expectedCount messages, whose ack tokens belong to scope. If asText is true,
// payloads that are valid UTF-8 are delivered as text.
func New(scope ident.Scope, asText bool, expectedCount int) *Frame {
	f := &Frame{
		Deliveries:   make([]*leatv1.Delivery, 0, expectedCount),
		preallocated: make([]leatv1.Delivery, expectedCount),
		asText:       asText,
	}
	f.encoder.Scope = scope
	f.encoder.Grow(estimatedIDAndTokenBytes * expectedCount)
	return f
}

// Fits reports whether the frame stays within limits.FrameBytes with another message of messageBytes. The first message
// always fits.
func (f *Frame) Fits(messageBytes int) bool {
	return len(f.Deliveries) == 0 || f.Bytes+messageBytes <= limits.FrameBytes
}

// Add appends a delivery of m. If m exceeds limits.MaxDeliveryBytes, the delivery has only the id and publish time.
// Only listings add such a message.
func (f *Frame) Add(m entry.Message) *leatv1.Delivery {
	if len(f.preallocated) == 0 {
		f.preallocated = make([]leatv1.Delivery, len(f.Deliveries)+1)
	}
	d := &f.preallocated[0]
	f.preallocated = f.preallocated[1:]
	f.Deliveries = append(f.Deliveries, d)
	if m.Published != f.lastPublishMs {
		f.lastPublishMs = m.Published
		f.lastPublishTime = entry.ToTimestamp(m.Published)
	}
	d.Id = f.encoder.EncodeID(m.ID)
	d.PublishTime = f.lastPublishTime
	messageBytes := m.Bytes()
	f.Bytes += messageBytes
	if messageBytes > limits.MaxDeliveryBytes {
		return d
	}
	d.Key = m.Key
	d.Attributes = m.Attributes
	if f.asText && utf8.Valid(m.Data) {
		d.Text = string(m.Data)
	} else {
		d.Data = m.Data
	}
	return d
}

// AddToken appends a delivery of m with the ack token and attempt of token.
func (f *Frame) AddToken(m entry.Message, token ident.Token) *leatv1.Delivery {
	d := f.Add(m)
	d.AckToken = f.encoder.EncodeToken(token)
	d.Attempt = token.Attempt
	return d
}
