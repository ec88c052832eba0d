package cli

import (
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/leatmq/leat/client"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// record is the JSON output for a message. Exactly one of Text and Data is set. publish --json must accept every
// field of it: see inputRecord.
type record struct {
	ID          string            `json:"id,omitzero"`
	Channel     string            `json:"channel,omitzero"`
	PublishTime time.Time         `json:"publish_time,omitzero"`
	Attempt     int               `json:"attempt,omitzero"`
	Key         string            `json:"key,omitzero"`
	Attributes  map[string]string `json:"attributes,omitempty"`
	Text        *string           `json:"text,omitzero"`
	Data        []byte            `json:"data,omitzero"`

	// The remaining fields depend on the command that prints the record.
	Cursor       string    `json:"cursor,omitzero"`
	State        string    `json:"state,omitzero"`
	Holder       string    `json:"holder,omitzero"`
	AckToken     string    `json:"ack_token,omitzero"`
	Reason       string    `json:"reason,omitzero"`
	DeliveryTime time.Time `json:"delivery_time,omitzero"`
	DueTime      time.Time `json:"due_time,omitzero"`
	DeadTime     time.Time `json:"dead_time,omitzero"`
	Groups       []any     `json:"groups,omitzero"`
}

func newRecord(message *client.Message) *record {
	r := &record{
		ID: message.ID, Channel: message.Channel, PublishTime: message.PublishTime, Attempt: message.Attempt,
		Key: message.Key, Attributes: message.Attributes, Cursor: message.Cursor,
	}
	if utf8.Valid(message.Data) {
		r.Text = new(string(message.Data))
	} else {
		r.Data = message.Data
	}
	return r
}

func newDeliveryRecord(delivery *leatv1.Delivery) *record {
	return newRecord(&client.Message{
		ID: delivery.GetId(), PublishTime: toTime(delivery.GetPublishTime()), Attempt: int(delivery.GetAttempt()),
		Key: delivery.GetKey(), Attributes: delivery.GetAttributes(), Data: delivery.GetData(),
	})
}

// toTime returns the zero time for a nil timestamp.
func toTime(timestamp *timestamppb.Timestamp) time.Time {
	if timestamp == nil {
		return time.Time{}
	}
	return timestamp.AsTime()
}

// appendMessageLine appends a received message as one line of standard output.
func (s *session) appendMessageLine(buffer []byte, message *client.Message) ([]byte, error) {
	switch {
	case s.jsonOutput:
		return appendJSONLine(buffer, newRecord(message))
	case s.stdout.terminal:
		return append(append(buffer, escapeText(string(message.Data))...), '\n'), nil
	default:
		return append(append(buffer, message.Data...), '\n'), nil
	}
}
