package frame

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store/entry"
	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
)

func TestFrameIsNeverLargerThanItsByteCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const maxID, maxTimestampMs = 1<<64 - 1, 253402300799999
		maxPosition := ident.Position{
			Entry: ident.EntryID{Ms: maxID, Seq: maxID}, Partition: 255, Priority: ident.Low, Index: 239,
		}
		frame := New(1, rapid.Bool().Draw(t, "asText"), 0)
		record := entry.Record{
			Data:       rapid.SliceOf(rapid.Byte()).Draw(t, "data"),
			Key:        rapid.String().Draw(t, "key"),
			Attributes: rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "attributes"),
		}
		frame.AddToken(entry.Message{Record: &record, ID: ident.ID{Position: maxPosition}, Published: maxTimestampMs},
			ident.Token{Position: maxPosition, Serial: 1 << 53, Nonce: 1<<32 - 1, Salt: 1<<32 - 1, Attempt: 1<<31 - 1})
		require.LessOrEqual(t, proto.Size(&leatv1.SubscribeResponse{Deliveries: frame.Deliveries}), frame.Bytes)
	})
}
