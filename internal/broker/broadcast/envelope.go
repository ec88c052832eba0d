package broadcast

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

// An envelope carries several messages, or one message with a key or attributes:
//
//	magic, CRC-32C of the remainder (4 bytes, little-endian), version (1 byte), channel,
//	then for each message: data, key, attribute count, and each attribute's name and value.
//
// The count is a uvarint, and each string is prefixed with its length as a uvarint. No UTF-8 text starts with the
// magic, and other data that does passes the checksum with probability 2⁻³².
const (
	envelopeMagic   = "\xff\x00leat"
	envelopeVersion = 1
	checksumBytes   = 4

	// An envelope is closed at either limit. Its last message may exceed maxEnvelopeBytes.
	maxEnvelopeBytes    = 256 << 10
	maxEnvelopeMessages = 1_000
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// canSendRaw reports whether m can be published as its payload alone, which any Redis subscriber can read.
func canSendRaw(m *leatv1.Message) bool {
	return m.GetKey() == "" && len(m.GetAttributes()) == 0 && !bytes.HasPrefix(m.GetData(), []byte(envelopeMagic))
}

// encodeEnvelope encodes as many leading messages as fit in one envelope, at least one, and returns their count.
func encodeEnvelope(channel string, messages []*leatv1.Message) (encoded []byte, count int) {
	size := 0
	for count < min(len(messages), maxEnvelopeMessages) && size < maxEnvelopeBytes {
		size += messages[count].SizeVT() + 3 // Unlike in protobuf, each empty field takes a byte.
		count++
	}
	encoded = append(make([]byte, 0, len(envelopeMagic)+8+len(channel)+size), envelopeMagic...)
	encoded = appendField(append(encoded, 0, 0, 0, 0, envelopeVersion), channel)
	for _, m := range messages[:count] {
		encoded = appendField(appendField(encoded, m.GetData()), m.GetKey())
		encoded = binary.AppendUvarint(encoded, uint64(len(m.GetAttributes())))
		for name, value := range m.GetAttributes() {
			encoded = appendField(appendField(encoded, name), value)
		}
	}
	checksum := crc32.Checksum(encoded[len(envelopeMagic)+checksumBytes:], castagnoli)
	binary.LittleEndian.PutUint32(encoded[len(envelopeMagic):], checksum)
	return encoded, count
}

func appendField[T string | []byte](encoded []byte, field T) []byte {
	return append(binary.AppendUvarint(encoded, uint64(len(field))), field...)
}

// envelope is a verified envelope whose messages have not been decoded yet.
type envelope struct {
	channel string
	body    fieldReader
}

// decodeEnvelope reports whether payload has the magic and a valid checksum, and decodes its channel.
func decodeEnvelope(payload []byte) (e envelope, isEnvelope bool) {
	rest, ok := bytes.CutPrefix(payload, []byte(envelopeMagic))
	if !ok || len(rest) <= checksumBytes {
		return e, false
	}
	body := rest[checksumBytes:]
	if binary.LittleEndian.Uint32(rest) != crc32.Checksum(body, castagnoli) {
		return e, false
	}
	e.body = fieldReader{rest: body[1:]}
	e.channel = e.body.readString()
	if body[0] != envelopeVersion || len(e.channel) > ident.MaxNameBytes {
		e.body.failed = true
	}
	return e, true
}

// decodeBatch decodes the messages, whose data aliases the payload. It returns gapOfUnknownSize for an envelope that
// is malformed, exceeds a limit, or has another version.
func (e envelope) decodeBatch(channel string) *batch {
	reader := e.body
	publishTime := timestamppb.Now()
	var deliveries []*leatv1.Delivery
	for len(reader.rest) > 0 && !reader.failed && len(deliveries) < maxEnvelopeMessages {
		d := &leatv1.Delivery{Channel: channel, PublishTime: publishTime}
		d.Data = reader.readBytes()
		d.Key = reader.readString()
		size := len(d.Data) + len(d.Key)
		if count := reader.readUvarint(limits.MaxAttributes); count > 0 {
			d.Attributes = make(map[string]string, count)
			for range count {
				name := reader.readString()
				value := reader.readString()
				d.Attributes[name] = value
				size += len(name) + len(value)
			}
		}
		reader.failed = reader.failed || size > limits.MaxMessageBytes
		deliveries = append(deliveries, d)
	}
	if reader.failed || len(reader.rest) > 0 || len(deliveries) == 0 {
		return gapOfUnknownSize
	}
	return newBatch(deliveries)
}

// fieldReader consumes fields from the start of rest. Malformed input sets failed permanently.
type fieldReader struct {
	rest   []byte
	failed bool
}

func (r *fieldReader) readUvarint(limit int) int {
	value, width := binary.Uvarint(r.rest)
	if width <= 0 || value > uint64(limit) {
		r.failed = true
		return 0
	}
	r.rest = r.rest[width:]
	return int(value)
}

func (r *fieldReader) readBytes() []byte {
	size := r.readUvarint(limits.MaxMessageBytes)
	if size > len(r.rest) {
		r.failed = true
		return nil
	}
	field := r.rest[:size:size]
	r.rest = r.rest[size:]
	return field
}

func (r *fieldReader) readString() string {
	field := r.readBytes()
	r.failed = r.failed || !utf8.Valid(field)
	return string(field)
}
