// Package limits defines the limits and units that all layers share. It imports only gen.
package limits

import "time"

// Limits on requests and responses.
const (
	MaxMessageBytes  = 1 << 20
	MaxRequestBytes  = 16 << 20
	MaxAttributes    = 64
	MaxKeyBytes      = 1 << 10
	MaxBatch         = 10_000
	MaxInFlight      = 10_000
	MaxChannels      = 1_000
	MaxPartitions    = 256
	MaxFilterBytes   = 4 << 10
	MaxReasonBytes   = 4 << 10
	MaxPageSize      = 1_000
	MaxDelay         = 2 * 366 * 24 * time.Hour
	DefaultMaxTopics = 100_000
	DefaultMaxGroups = 1_000

	// FrameBytes is the size at which a frame or response is closed. With one more message of MaxMessageBytes, it is
	// still below gRPC's default limit of 4 MiB.
	FrameBytes = 2 << 20
	// MaxDeliveryBytes is the largest message that fits in a frame. Only an external Redis client can store a larger
	// one.
	MaxDeliveryBytes = 4<<20 - 64<<10
	// MaxInFlightBytes bounds a stream's unsettled deliveries.
	MaxInFlightBytes = 64 << 20
	// MaxKeyBlocked is the number of messages that may wait for locked ordering keys, in one partition of one group,
	// before the group stops reading the log.
	MaxKeyBlocked = 100_000
	// MaxCancelledIDs limits the ids that a Cancel response lists.
	MaxCancelledIDs = 100_000
)

// HeartbeatInterval is the idle time after which a stream sends NOTICE_HEARTBEAT.
const HeartbeatInterval = 10 * time.Second
