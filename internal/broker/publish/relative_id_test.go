package publish

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store"
	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
)

func drawEntryID(t *rapid.T) ident.EntryID {
	return ident.EntryID{Ms: rapid.Uint64Max(1<<47).Draw(t, "ms"), Seq: rapid.Uint64Max(1<<47).Draw(t, "seq")}
}

func TestDedupValueRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ids []relativeID
		for range rapid.IntRange(1, 6).Draw(t, "runCount") {
			kinds := []relativeKind{inLog, afterDelay, atTime, absolute}
			id := relativeID{kind: rapid.SampledFrom(kinds).Draw(t, "kind")}
			id.Priority = rapid.SampledFrom([]ident.Priority{ident.High, ident.Normal, ident.Low}).Draw(t, "priority")
			id.Delayed = id.kind != inLog && (id.kind != absolute || rapid.Bool().Draw(t, "isDelayed"))
			id.Entry = drawEntryID(t)
			id.Index = rapid.Uint8Max(254).Draw(t, "firstIndex")
			for range rapid.Uint8Range(1, 255-id.Index).Draw(t, "count") {
				ids = append(ids, id)
				id.Index++
			}
		}
		value := appendDedupValue([]byte("prefix"), 0, ids)[len("prefix"):]

		// Redis stores only the offsets that the mask selects.
		offsets := store.WriteOffsets{NowMs: drawEntryID(t).Ms}
		record := store.ExistingRecord{Offsets: offsets, Value: string(value[1:])}
		for priority := ident.High; priority <= store.DelayedPriority; priority++ {
			offsets.Before[priority] = drawEntryID(t)
			if value[0]&store.PriorityBit(priority) != 0 {
				record.Offsets.Before[priority] = offsets.Before[priority]
			}
		}
		var expected []relativeID
		for _, id := range ids {
			expected = append(expected, relativeID{absolute, id.resolve(7, &offsets)})
		}
		require.Equal(t, expected, decodeDedupValue(7, &record))
	})
}
