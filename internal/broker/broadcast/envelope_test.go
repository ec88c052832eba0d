package broadcast

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
)

func drawMessage(t *rapid.T) *leatv1.Message {
	repeatCount := rapid.SampledFrom([]int{1, 9000}).Draw(t, "repeatCount")
	return &leatv1.Message{
		Data:       bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 0, 20).Draw(t, "data"), repeatCount),
		Key:        rapid.String().Draw(t, "key"),
		Attributes: rapid.MapOfN(rapid.String(), rapid.String(), 0, 4).Draw(t, "attributes"),
	}
}

func TestEncodeEnvelopeRoundTripsEveryMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for remaining := rapid.SliceOfN(rapid.Custom(drawMessage), 1, 20).Draw(t, "messages"); len(remaining) > 0; {
			payload, count := encodeEnvelope("news", remaining)
			e, isEnvelope := decodeEnvelope(payload)
			require.True(t, isEnvelope)
			deliveries := e.decodeBatch(e.channel).deliveries
			require.Len(t, deliveries, count)
			for i, actual := range deliveries {
				expected := remaining[i]
				require.Equal(t, "news", actual.GetChannel())
				require.Equal(t, expected.GetData(), actual.GetData())
				require.Equal(t, expected.GetKey(), actual.GetKey())
				require.True(t, maps.Equal(expected.GetAttributes(), actual.GetAttributes()), "%v", actual)
			}
			remaining = remaining[count:]
		}
	})
}

func TestDecodeEnvelopeRejectsCorruptedOrTruncatedPayload(t *testing.T) {
	payload, _ := encodeEnvelope("news", []*leatv1.Message{{Data: []byte("hello"), Key: "k"}})
	for i := range payload {
		corrupted := bytes.Clone(payload)
		corrupted[i] ^= 1
		_, isEnvelope := decodeEnvelope(corrupted)
		require.False(t, isEnvelope, "corrupted at byte %d", i)
		_, isEnvelope = decodeEnvelope(payload[:i])
		require.False(t, isEnvelope, "truncated at byte %d", i)
	}
}

func prependHeader(body []byte) []byte {
	return append(binary.LittleEndian.AppendUint32([]byte(envelopeMagic), crc32.Checksum(body, castagnoli)), body...)
}

func TestDecodeBatchReturnsGapForNewerVersion(t *testing.T) {
	payload, _ := encodeEnvelope("news", []*leatv1.Message{{}})
	body := payload[len(envelopeMagic)+checksumBytes:]
	body[0]++
	e, isEnvelope := decodeEnvelope(prependHeader(body))
	require.True(t, isEnvelope)
	require.Equal(t, "news", e.channel)
	require.Same(t, gapOfUnknownSize, e.decodeBatch("news"))
}

func FuzzDecodeBatchReturnsMarshalableDeliveriesWithinLimits(f *testing.F) {
	messages := []*leatv1.Message{{Data: []byte("a")}, {Key: "k", Attributes: map[string]string{"n": "v"}}}
	payload, _ := encodeEnvelope("news", messages)
	f.Add(payload[len(envelopeMagic)+checksumBytes:])
	f.Add(append([]byte{envelopeVersion}, make([]byte, 4000)...))
	f.Add([]byte{envelopeVersion, 1, 0xff, 0, 0, 0})
	f.Add([]byte{envelopeVersion, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, body []byte) {
		e, isEnvelope := decodeEnvelope(prependHeader(body))
		require.Equal(t, len(body) > 0, isEnvelope)
		b := e.decodeBatch(e.channel)
		require.LessOrEqual(t, len(b.deliveries), maxEnvelopeMessages)
		require.Equal(t, len(b.deliveries) == 0, b == gapOfUnknownSize)
		for _, delivery := range b.getDeliveries(true) {
			encoded, err := proto.Marshal(delivery)
			require.NoError(t, err)
			require.LessOrEqual(t, len(encoded), limits.FrameBytes)
		}
	})
}
