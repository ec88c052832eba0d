package validation

import (
	"cmp"
	"errors"
	"time"
	"unicode/utf8"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

const channelMode = "for a channel"

// CheckPublish validates req, and moves each message's text into its data.
func CheckPublish(req *leatv1.PublishRequest) error {
	isChannel := req.GetChannel() != ""
	if !isChannel && req.GetTopic() == "" {
		return apierror.InvalidField.Errorf("one of topic and channel must be set, got neither")
	}
	field, name := "topic", req.GetTopic()
	if isChannel {
		field, name = "channel", req.GetChannel()
	}
	err := cmp.Or(
		checkExclusive(isChannel && req.GetTopic() != "", "topic", "channel"),
		ident.CheckName(field, name),
		CheckBatch("messages", len(req.GetMessages())),
		checkLength("idempotency_key", req.GetIdempotencyKey(), limits.MaxKeyBytes),
	)
	if err == nil && isChannel {
		err = apierror.RejectInMode("idempotency_key", req.GetIdempotencyKey(), channelMode)
	}
	if err != nil {
		return err
	}
	for i, m := range req.GetMessages() {
		if hasOnlyValidData(m) {
			continue
		}
		if err := CheckAttributeCount(i, len(m.GetAttributes())); err != nil {
			return err
		}
		if messageErr, ok := errors.AsType[*apierror.Error](checkMessage(m, isChannel)); ok {
			return messageErr.Kind().Errorf("messages[%d].%s", i, messageErr)
		}
		if m.GetText() != "" {
			m.Data = []byte(m.GetText())
			m.Text = ""
		}
	}
	return nil
}

// CheckAttributeCount rejects the message at messageIndex if it has too many attributes. A transport can call it
// before it decodes them.
func CheckAttributeCount(messageIndex, attributeCount int) error {
	if attributeCount > limits.MaxAttributes {
		return apierror.PastLimit.Errorf("messages[%d].attributes must have at most %d entries, got %d",
			messageIndex, limits.MaxAttributes, attributeCount)
	}
	return nil
}

// hasOnlyValidData is the fast path: if it returns true, checkMessage would return nil.
func hasOnlyValidData(m *leatv1.Message) bool {
	return len(m.GetData()) <= limits.MaxMessageBytes && m.GetText() == "" && m.GetKey() == "" &&
		len(m.GetAttributes()) == 0 && !hasTopicFields(m)
}

func hasTopicFields(m *leatv1.Message) bool {
	return m.GetIdempotencyKey() != "" || m.GetDelay() != nil || m.GetDeliverTime() != nil ||
		m.GetTtl() != nil || m.GetPriority() != 0
}

// checkMessage returns errors that start with a field name, so that the caller can prepend the message's index.
func checkMessage(m *leatv1.Message, isChannel bool) error {
	if bytes := limits.MessageBytes(m); bytes > limits.MaxMessageBytes {
		return apierror.PastLimit.Errorf(
			"data, key and attributes must total at most %d bytes (1 MiB), got %d", limits.MaxMessageBytes, bytes)
	}
	valid := utf8.ValidString(m.GetKey()) && utf8.ValidString(m.GetText())
	for name, value := range m.GetAttributes() {
		if name == "" {
			return apierror.InvalidField.Errorf("attributes must not have an empty name")
		}
		valid = valid && utf8.ValidString(name) && utf8.ValidString(value)
	}
	if !valid {
		return apierror.InvalidField.Errorf("text, key and attributes must be valid UTF-8: use data for binary content")
	}
	err := cmp.Or(
		checkExclusive(len(m.GetData()) > 0 && m.GetText() != "", "data", "text"),
		checkLength("key", m.GetKey(), limits.MaxKeyBytes),
	)
	if err != nil || !hasTopicFields(m) {
		return err
	}
	if isChannel {
		return cmp.Or(
			apierror.RejectInMode("idempotency_key", m.GetIdempotencyKey(), channelMode),
			apierror.RejectInMode("delay", m.GetDelay(), channelMode),
			apierror.RejectInMode("deliver_time", m.GetDeliverTime(), channelMode),
			apierror.RejectInMode("ttl", m.GetTtl(), channelMode),
			apierror.RejectInMode("priority", m.GetPriority(), channelMode),
		)
	}
	if m.GetDeliverTime() != nil && time.Until(m.GetDeliverTime().AsTime()) > limits.MaxDelay {
		return apierror.PastLimit.Errorf("deliver_time must be at most 2 years from now, got %s",
			m.GetDeliverTime().AsTime().Format(time.RFC3339))
	}
	return cmp.Or(
		checkLength("idempotency_key", m.GetIdempotencyKey(), limits.MaxKeyBytes),
		checkExclusive(m.GetDelay() != nil && m.GetDeliverTime() != nil, "delay", "deliver_time"),
		checkDuration("delay", m.GetDelay()),
		CheckTime("deliver_time", m.GetDeliverTime()),
		checkRetention("ttl", m.GetTtl()),
		CheckEnum("priority", m.GetPriority()),
	)
}

// CheckCancel validates req, except for the format of its ids.
func CheckCancel(req *leatv1.CancelRequest) error {
	err := cmp.Or(
		ident.CheckName("topic", req.GetTopic()),
		CheckBatch("ids and keys combined", len(req.GetIds())+len(req.GetKeys())),
	)
	for _, key := range req.GetKeys() {
		if key == "" {
			return apierror.InvalidField.Errorf(
				"keys must not contain an empty key: use ids for messages without a key")
		}
		err = cmp.Or(err, checkLength("each item of keys", key, limits.MaxKeyBytes))
	}
	return err
}
