package catalog

import (
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/store/entry"
)

// newPartitionConfig derives the settings of each partition from those of its topic.
func newPartitionConfig(config *leatv1.TopicConfig) store.PartitionConfig {
	divideByPartitions := func(total int64) int64 { return (total-1)/int64(config.GetPartitions()) + 1 }
	partitionLimits := store.Limits{
		MaxBytes:       divideByPartitions(config.GetMaxBytes()),
		PackSize:       entry.MaxPackMessages,
		DropOldest:     config.GetWhenFull() == leatv1.WhenFull_WHEN_FULL_DROP_OLDEST,
		RetentionBytes: store.NoLimit,
		DedupWindow:    limits.ToMillis(config.GetDedupWindow().AsDuration()),
	}
	if config.GetMaxMessages() > 0 {
		partitionLimits.MaxMessages = divideByPartitions(config.GetMaxMessages())
		// Trimming removes whole entries, so small entries keep the count within 1% of the limit.
		partitionLimits.PackSize = uint8(min(max(partitionLimits.MaxMessages/100, 1), entry.MaxPackMessages))
	}
	switch {
	case config.GetHistory() != nil:
		partitionLimits.Retention = limits.ToMillis(config.GetHistory().AsDuration())
	case config.GetStreamKey() != "":
		partitionLimits.Retention = store.NoLimit
		partitionLimits.KeepAll = !partitionLimits.DropOldest
	default:
		partitionLimits.Retention = limits.ToMillis(DefaultHistory)
		partitionLimits.RetentionBytes = divideByPartitions(DefaultHistoryBytes)
		partitionLimits.KeepUnread = true
	}
	format := entry.Format{
		Plain:        config.GetLayout() == leatv1.Layout_LAYOUT_PLAIN,
		PayloadField: config.GetPayloadField(),
	}
	if format.Plain {
		partitionLimits.PackSize = 1
	}
	return store.PartitionConfig{Format: format, Limits: partitionLimits, Stream: config.GetStreamKey()}
}
