package grpcapi

import (
	"bytes"
	"fmt"
	"strings"
	"unsafe"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/service/validation"
)

// The field numbers that the codec reads and writes without generated code.
const (
	publishMessagesField    = 3
	messageAttributesField  = 4
	ackTokensField          = 3
	responseDeliveriesField = 1
	deliveryDataField       = 5
	deliveryTextField       = 6
)

const (
	// sharedPayloadThreshold is the size above which the payload of a broadcast is referenced instead of copied.
	sharedPayloadThreshold = 32 << 10
	// attributeScanThreshold is the encoded message size above which attributes are counted before decoding.
	attributeScanThreshold = 1 << 10
)

// codec is the protobuf codec with vtprotobuf on the hot paths. It counts repeated fields before it decodes them,
// because 16 MiB of empty items would decode to over a gigabyte.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

type vtMessage interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// responseBuffers has closely spaced sizes, because a stream whose subscriber does not read retains its buffer.
var responseBuffers = mem.NewTieredBufferPool(4<<10, 16<<10, 48<<10, 96<<10, 192<<10, 384<<10, 768<<10, 1280<<10)

// Marshal encodes a response.
func (c codec) Marshal(response any) (mem.BufferSlice, error) {
	if frame, ok := response.(*leatv1.SubscribeResponse); ok && len(frame.GetDeliveries()) == 1 {
		delivery := frame.GetDeliveries()[0]
		if delivery.GetChannel() != "" && len(delivery.GetData())+len(delivery.GetText()) > sharedPayloadThreshold {
			return marshalSharedPayload(delivery)
		}
	}
	message, ok := response.(vtMessage)
	if !ok {
		return c.CodecV2.Marshal(response)
	}
	size := message.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		buffer := make([]byte, size)
		_, err := message.MarshalToSizedBufferVT(buffer)
		return mem.BufferSlice{mem.SliceBuffer(buffer)}, err
	}
	buffer := responseBuffers.Get(size)
	_, err := message.MarshalToSizedBufferVT(*buffer)
	return mem.BufferSlice{mem.NewBuffer(buffer, responseBuffers)}, err
}

// marshalSharedPayload encodes a frame of one channel delivery without copying its payload, so that all blocked
// subscribers of the channel retain a single copy.
func marshalSharedPayload(delivery *leatv1.Delivery) (mem.BufferSlice, error) {
	payloadField, payload := protowire.Number(deliveryDataField), delivery.GetData()
	if text := delivery.GetText(); text != "" {
		payloadField = deliveryTextField
		payload = unsafe.Slice(unsafe.StringData(text), len(text)) // gRPC only reads it
	}
	fields, err := (&leatv1.Delivery{
		Channel:     delivery.GetChannel(),
		PublishTime: delivery.GetPublishTime(),
		Key:         delivery.GetKey(),
		Attributes:  delivery.GetAttributes(),
	}).MarshalVT()
	fields = appendLengthPrefix(fields, payloadField, len(payload))
	header := appendLengthPrefix(nil, responseDeliveriesField, len(fields)+len(payload))
	return mem.BufferSlice{mem.SliceBuffer(append(header, fields...)), mem.SliceBuffer(payload)}, err
}

func appendLengthPrefix(encoded []byte, field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(encoded, field, protowire.BytesType), uint64(length))
}

// decodeTarget is the argument of Unmarshal for leat.v1 requests.
type decodeTarget struct {
	message proto.Message
	// limitErr is set if a repeated field has too many items; message is then incomplete. It is not Unmarshal's
	// result because gRPC reports every error of a codec as INTERNAL.
	limitErr error
}

// Unmarshal decodes a request.
func (c codec) Unmarshal(data mem.BufferSlice, destination any) error {
	target, ok := destination.(*decodeTarget)
	if !ok {
		return c.CodecV2.Unmarshal(data, destination)
	}
	encoded := flattenBuffers(data)
	switch request := target.message.(type) {
	case *leatv1.PublishRequest:
		return target.unmarshalPublish(encoded, request)
	case *leatv1.AckRequest:
		return target.unmarshalAck(encoded, request)
	}
	fields := target.message.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.IsList() {
			target.limitErr = validation.CheckItemCount(string(field.Name()), countItems(encoded, field.Number()))
			if target.limitErr != nil {
				return nil //nolint:nilerr // See decodeTarget.limitErr.
			}
		}
	}
	return proto.Unmarshal(encoded, target.message)
}

// unmarshalAck decodes the tokens as references into encoded. It copies the names, which the broker may retain.
func (t *decodeTarget) unmarshalAck(encoded []byte, request *leatv1.AckRequest) error {
	tokenCount := countItems(encoded, ackTokensField)
	if t.limitErr = validation.CheckItemCount("ack_tokens", tokenCount); t.limitErr != nil {
		return nil //nolint:nilerr // See decodeTarget.limitErr.
	}
	request.AckTokens = make([]string, 0, tokenCount)
	err := request.UnmarshalVTUnsafe(encoded)
	request.Topic = strings.Clone(request.GetTopic())
	request.Group = strings.Clone(request.GetGroup())
	return err
}

// unmarshalPublish decodes the messages into one allocation, with payloads and strings that reference encoded.
func (t *decodeTarget) unmarshalPublish(encoded []byte, request *leatv1.PublishRequest) error {
	messageCount := countItems(encoded, publishMessagesField)
	if t.limitErr = validation.CheckItemCount("messages", messageCount); t.limitErr != nil {
		return nil //nolint:nilerr // See decodeTarget.limitErr.
	}
	messages := make([]leatv1.Message, messageCount)
	request.Messages = make([]*leatv1.Message, 0, messageCount)
	for len(encoded) > 0 {
		number, wireType, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return protowire.ParseError(size)
		}
		field := encoded[:size]
		encoded = encoded[size:]
		if number != publishMessagesField || wireType != protowire.BytesType {
			if err := request.UnmarshalVT(field); err != nil {
				return fmt.Errorf("decoding PublishRequest: %w", err)
			}
			continue
		}
		_, _, tagSize := protowire.ConsumeTag(field)
		body, _ := protowire.ConsumeBytes(field[tagSize:])
		index := len(request.Messages)
		if len(body) > attributeScanThreshold {
			t.limitErr = validation.CheckAttributeCount(index, countItems(body, messageAttributesField))
			if t.limitErr != nil {
				return nil //nolint:nilerr // See decodeTarget.limitErr.
			}
		}
		if err := messages[index].UnmarshalVTUnsafe(body); err != nil {
			return fmt.Errorf("decoding PublishRequest.messages[%d]: %w", index, err)
		}
		request.Messages = append(request.Messages, &messages[index])
	}
	return nil
}

// flattenBuffers is data.Materialize without zeroing the memory first.
func flattenBuffers(data mem.BufferSlice) []byte {
	parts := make([][]byte, 0, 8)
	for _, buffer := range data {
		parts = append(parts, buffer.ReadOnlyData())
	}
	return bytes.Join(parts, nil)
}

// countItems returns the number of occurrences of field in an encoded message. It stops at malformed input, which
// the decoder then reports.
func countItems(encoded []byte, field protowire.Number) int {
	count := 0
	for len(encoded) > 0 {
		number, _, size := protowire.ConsumeField(encoded)
		if size < 0 {
			break
		}
		if number == field {
			count++
		}
		encoded = encoded[size:]
	}
	return count
}
