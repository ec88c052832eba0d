package entry

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// maxTimestampMs is the end of the year 9999, the largest valid Timestamp. The ids of an external stream need not be
// times, and may exceed it.
const maxTimestampMs = 253402300799999

// ToTimestamp converts Unix milliseconds to a Timestamp. It returns nil if ms is 0 or out of range.
func ToTimestamp(ms int64) *timestamppb.Timestamp {
	if ms <= 0 || ms > maxTimestampMs {
		return nil
	}
	return timestamppb.New(time.UnixMilli(ms))
}
