package validation

import (
	"cmp"
	"math"
	"strings"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/limits"
)

// CheckTopicChange validates the settings in c, which may be nil, without regard to the topic's current settings.
func CheckTopicChange(c *leatv1.TopicConfig) error {
	if c == nil {
		return nil
	}
	if c.Partitions != nil && c.GetPartitions() == 0 {
		return apierror.InvalidField.Errorf("partitions must be between 1 and %d, got 0", limits.MaxPartitions)
	}
	if c.MaxBytes != nil && c.GetMaxBytes() == 0 {
		return apierror.InvalidField.Errorf("max_bytes must be at least 1 (a topic cannot be unlimited), got 0")
	}
	if c.PayloadField != nil && (c.GetPayloadField() == "" || strings.HasPrefix(c.GetPayloadField(), "leat:")) {
		return apierror.InvalidField.Errorf(
			`payload_field must not be empty or start with "leat:", got %.64q`, c.GetPayloadField())
	}
	return cmp.Or(
		checkRange("partitions", c.GetPartitions(), limits.MaxPartitions),
		checkRange("max_bytes", c.GetMaxBytes(), math.MaxInt64),
		checkRange("max_messages", c.GetMaxMessages(), math.MaxInt64),
		CheckEnum("layout", c.GetLayout()),
		CheckEnum("when_full", c.GetWhenFull()),
		CheckEnum("source_list_push", c.GetSourceListPush()),
		checkRetention("history", c.GetHistory()),
		checkDuration("dedup_window", c.GetDedupWindow()),
		checkLength("stream_key", c.GetStreamKey(), limits.MaxKeyBytes),
		checkLength("source_list", c.GetSourceList(), limits.MaxKeyBytes),
		checkLength("payload_field", c.GetPayloadField(), limits.MaxKeyBytes),
	)
}
