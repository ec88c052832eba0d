package entry

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
)

var (
	packed   = Format{}
	plain    = Format{Plain: true, PayloadField: "data"}
	position = ident.Position{Priority: ident.Normal, Entry: ident.EntryID{Ms: 1000, Seq: 1}}
)

func drawMessage(t *rapid.T) *leatv1.Message {
	reservedNames := rapid.SampledFrom([]string{"data", keyField, escapePrefix + "x", "x:base64"})
	names := rapid.OneOf(rapid.StringN(1, 5, -1), reservedNames)
	return &leatv1.Message{
		Data: bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "data"), rapid.IntRange(1, 100).Draw(t, "repeats")),
		Key:  rapid.String().Draw(t, "key"), Attributes: rapid.MapOf(names, rapid.String()).Draw(t, "attributes"),
		Ttl: durationpb.New(time.Duration(rapid.IntRange(0, 2).Draw(t, "ttl")) * time.Hour),
	}
}

func encodeHeader(count, size int) string {
	const saltAndOffset = "saltbefore"
	return string(binary.BigEndian.AppendUint32([]byte{formatVersion, byte(count)}, uint32(size))) + saltAndOffset
}

// toStoredFields returns an entry's fields as Redis returns them.
func toStoredFields(f Format, e Encoded) (fields []string) {
	if !f.Plain {
		fields = []string{"h", encodeHeader(e.Count, e.Size)}
	}
	for _, field := range e.Fields {
		if b, ok := field.([]byte); ok {
			field = string(b)
		}
		fields = append(fields, fmt.Sprint(field))
	}
	return fields
}

func requireRecordEqual(t require.TestingT, expected *leatv1.Message, actual *Record) {
	decoded := &leatv1.Message{
		Data: actual.Data, Key: actual.Key, Attributes: actual.Attributes,
		Ttl: durationpb.New(time.Duration(actual.TTL) * time.Millisecond),
	}
	require.True(t, proto.Equal(expected, decoded), "expected %v, actual %v", expected, decoded)
}

func TestEncodeRoundTripsInEveryFormat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		messages := rapid.SliceOfN(rapid.Custom(drawMessage), 1, 8).Draw(t, "messages")
		encoded := packed.Encode(ident.Normal, messages, rapid.Bool().Draw(t, "consumersCaughtUp"))
		entry := packed.Decode(toStoredFields(packed, encoded))
		require.NoError(t, entry.DecodeErr)
		require.Len(t, entry.Records, len(messages))
		for i, m := range messages {
			requireRecordEqual(t, m, &entry.Records[i])
			requireRecordEqual(t, m, &cmp.Or(encoded.Decoded, entry).Records[i])
			plainFields := toStoredFields(plain, plain.Encode(ident.Normal, messages[i:i+1], false))
			requireRecordEqual(t, m, &plain.Decode(plainFields).Records[0])
		}
		original := entry.Message(position)
		copied, err := DecodeCopy(string(EncodeCopy(original)))
		require.NoError(t, err)
		requireRecordEqual(t, messages[0], copied.Record)
		copied.Record = original.Record
		require.Equal(t, original, copied)
	})
}

func TestDecodePreservesAllFieldsOfExternalEntry(t *testing.T) {
	fields := []string{"data", "\xff", "a", "1", "a", "2", "b", "\xfe", "\xfd", "3", ttlField, "soon"}
	r := plain.Decode(fields).Records[0]
	require.Equal(t, []byte("\xff"), r.Data)
	expected := map[string]string{"a": "1", "a#2": "2", "b:base64": "/g==", "base64:/Q==": "3", ttlField: "soon"}
	require.Equal(t, expected, r.Attributes)
	withoutPayload := plain.Decode([]string{"id", "7", "raw", "\xff"}).Records[0]
	require.JSONEq(t, `{"id":"7","raw:base64":"/w=="}`, string(withoutPayload.Data))
}

func TestDecodeBoundsDecompressedSize(t *testing.T) {
	oversized := "\x01" + string(getZstdEncoder().EncodeAll(make([]byte, 2*maxDecompressedBytes), nil))
	decode := func(size int) error {
		return packed.Decode([]string{"h", encodeHeader(1, size), "p", oversized}).DecodeErr
	}
	require.ErrorContains(t, decode(100), "cannot decompress")
	require.ErrorContains(t, decode(2*maxDecompressedBytes), "too large")
}

func FuzzDecodeReturnsMarshalableMessages(f *testing.F) {
	for _, size := range []int{3, 3000, 4000} {
		m := &leatv1.Message{Data: make([]byte, size), Key: "k", Attributes: map[string]string{"a": "b"}}
		fields := toStoredFields(packed, packed.Encode(ident.Normal, []*leatv1.Message{m, m}, size == 4000))
		f.Add(fields[1], fields[3], "")
		f.Add(fields[1], string(EncodeCopy(packed.Decode(fields).Message(position))), "1-2-3")
	}
	f.Fuzz(func(t *testing.T, header, body, delayedIDs string) {
		copied, _ := DecodeCopy(body)
		response := new(leatv1.SubscribeResponse)
		add := func(m Message) {
			response.Deliveries = append(response.Deliveries, &leatv1.Delivery{
				Id: m.ID.String(), PublishTime: ToTimestamp(m.Published),
				Data: m.Data, Key: m.Key, Attributes: m.Attributes,
			})
		}
		add(copied)
		for _, entry := range []*Entry{
			packed.Decode([]string{"h", header, "p", body, "o", delayedIDs}),
			packed.Decode([]string{"h", encodeHeader(1, len(body)), "p", "\x00" + body}),
			packed.DecodeScheduled([]string{"p", body, "o", delayedIDs}, len(header)),
			plain.Decode([]string{header, body, keyField, body, delayedField, delayedIDs}),
		} {
			require.NotEmpty(t, entry.Records)
			for current := position; int(current.Index) < len(entry.Records); current.Index++ {
				add(entry.Message(current))
			}
		}
		_, err := proto.Marshal(response)
		require.NoError(t, err)
	})
}
