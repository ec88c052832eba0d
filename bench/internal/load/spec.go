// Package load specifies the traffic of a run, generates its messages and verifies their deliveries.
// It does no I/O, and imports nothing of this repository.
package load

import (
	"cmp"
	"time"
)

const defaultTimeLimit = 4 * time.Second

// Spec describes the traffic of one run. Scale replaces the zero values that have a default, and any
// other zero value disables its feature. The JSON names are those of the -set flag.
type Spec struct {
	MessageCount   int           `json:"messages"`   // messages to publish, unless TimeLimit elapses first
	TimeLimit      time.Duration `json:"time_limit"` // maximum duration of publishing; default 4 s
	PublisherCount int           `json:"callers"`    // concurrent publishers; default 1
	BatchSize      int           `json:"batch"`      // messages per publish call; default 1
	PublishRate    int           `json:"rate"`       // messages per second, to measure latency
	MaxBacklog     int           `json:"window"`     // limit on messages that the slowest group has not received
	Lockstep       bool          `json:"lockstep"`   // publish a batch only after the previous one is delivered

	PayloadBytes   int  `json:"size"`       // 0 means one JSON event of about 200 bytes
	Incompressible bool `json:"random"`     // payloads are random bytes
	AttributeCount int  `json:"attributes"` // attributes per message
	KeyCount       int  `json:"keys"`       // distinct ordering keys; the order within each is verified
	Deduplicate    bool `json:"dedup"`      // each message has an idempotency key

	Delay              time.Duration `json:"delay"`                // delivery delay of each message
	Scheduled          bool          `json:"scheduled"`            // delivery times start after TimeLimit
	ScheduleSpread     time.Duration `json:"schedule_spread"`      // range of the delivery times, if Scheduled
	AllowEarlyDelivery bool          `json:"allow_early_delivery"` // for a system that schedules in whole seconds
	PrescheduledCount  int           `json:"prescheduled"`         // messages stored beforehand, due in an hour

	TopicCount      int  `json:"topics"`           // batches are distributed round-robin; default 1
	GroupCount      int  `json:"groups"`           // groups per topic, or subscribers per channel; default 1
	SubscriberCount int  `json:"subscribers"`      // subscribers per group; default 1
	ConnectionCount int  `json:"connections"`      // connections that the subscribers share; default 1
	MaxInFlight     int  `json:"max_in_flight"`    // limit on a subscriber's unsettled deliveries
	AckIndividually bool `json:"ack_individually"` // one confirmed ack per message
	FailureInterval int  `json:"failure_interval"` // every nth message fails its first attempt
	RejectAll       bool `json:"reject"`           // every message becomes a dead letter
	Follow          bool `json:"follow"`           // subscribers read the log without a group

	Durable      bool          `json:"durable"`       // every write is synced to disk before it is confirmed
	Profiled     bool          `json:"profiled"`      // the broker runs under the CPU profiler
	PrimaryCount int           `json:"primaries"`     // Redis is a Cluster with this many primaries
	RedisLatency time.Duration `json:"redis_latency"` // added to each round trip between broker and Redis
}

// Scale returns the spec with its defaults applied and its message counts multiplied by factor. A factor
// below 1 also reduces the topic, group and connection counts and the time limits.
func (s Spec) Scale(factor float64) Spec {
	for _, count := range []*int{
		&s.PublisherCount, &s.BatchSize, &s.TopicCount, &s.GroupCount, &s.SubscriberCount, &s.ConnectionCount,
	} {
		*count = max(*count, 1)
	}
	s.TimeLimit = cmp.Or(s.TimeLimit, defaultTimeLimit)
	scaleCount := func(count int) int { return max(int(float64(count)*factor), min(count, 1)) }
	s.MessageCount = scaleCount(s.MessageCount)
	s.PrescheduledCount = scaleCount(s.PrescheduledCount)
	if factor < 1 {
		s.TopicCount = scaleCount(s.TopicCount)
		s.GroupCount = scaleCount(s.GroupCount)
		s.ConnectionCount = scaleCount(s.ConnectionCount)
		s.TimeLimit = max(time.Duration(float64(s.TimeLimit)*factor), time.Second)
		s.ScheduleSpread = time.Duration(float64(s.ScheduleSpread) * factor)
	}
	return s
}

// MeasuresLatency reports whether the latency of each message is recorded.
func (s *Spec) MeasuresLatency() bool { return s.PublishRate > 0 || s.Lockstep }

// CountSubscribers returns the number of subscribers over all topics and groups.
func (s *Spec) CountSubscribers() int { return s.TopicCount * s.GroupCount * s.SubscriberCount }

// getPublisherIndex returns the publisher that sends the message with the given sequence number.
func (s *Spec) getPublisherIndex(sequence int) int { return sequence / s.BatchSize % s.PublisherCount }

// getKeyIndex returns the ordering key of the message with the given sequence number. Keys are
// pseudo-random, but each belongs to one publisher, so that its publish order is defined.
func (s *Spec) getKeyIndex(sequence int) int {
	keysPerPublisher := uint64(s.KeyCount / s.PublisherCount)
	return int(hashSequence(sequence)%keysPerPublisher)*s.PublisherCount + s.getPublisherIndex(sequence)
}

// hashSequence maps consecutive sequence numbers to distinct pseudo-random values.
func hashSequence(sequence int) uint64 {
	x := uint64(sequence) * 0x9e3779b97f4a7c15
	x = (x ^ x>>32) * 0xd6e8feb86659fd93
	return x ^ x>>32
}
