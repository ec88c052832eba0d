package store

import (
	"context"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

var (
	openPartitionFunction     = newFunction("open_partition", idempotent|preferDurable)
	dropPartitionFunction     = newFunction("drop_partition", idempotent|durable)
	getPartitionStatsFunction = newFunction("get_partition_stats", idempotent)
	purgeFunction             = newFunction("purge", durable)
	trimFunction              = newFunction("trim", idempotent)
)

// NoLimit is a Limits.Retention or Limits.RetentionBytes that removes nothing.
const NoLimit = -1

// Limits is one partition's share of its topic's limits. Times are in milliseconds.
type Limits struct {
	MaxBytes int64
	// MaxMessages is 0 for no limit.
	MaxMessages               int64
	Retention, RetentionBytes int64
	DedupWindow               int64
	// PackSize is the maximum number of messages in an entry.
	PackSize uint8
	// DropOldest frees capacity by removing unsettled data.
	DropOldest bool
	// KeepUnread keeps all entries while the topic has no group, and KeepAll always does.
	KeepUnread, KeepAll bool
}

// OpenPartition creates a partition's state if it is missing. It returns the consumer groups of an external stream.
func (s *Store) OpenPartition(ctx context.Context, p *Partition) ([]string, error) {
	r, err := s.callOnPartition(ctx, p, openPartitionFunction, p.Format.Plain, p.Stream)
	if err != nil {
		return nil, err
	}
	return r.readTexts(), r.getError()
}

// DropPartition deletes a partition's keys, if it has any.
func (s *Store) DropPartition(ctx context.Context, p *Partition) error {
	for {
		r, err := s.callOnPartition(ctx, p, dropPartitionFunction)
		if err != nil {
			return ignoreStale(err)
		}
		if hasMore := r.readBool(); !hasMore {
			return r.getError()
		}
	}
}

// Purge deletes a partition's messages, and returns how many were stored or delayed.
func (s *Store) Purge(ctx context.Context, p *Partition) (int64, error) {
	r, err := s.callOnPartition(ctx, p, purgeFunction)
	if err != nil {
		return 0, err
	}
	return r.readNumber(), r.getError()
}

// GetPartitionStats returns a partition's counts, and when its next delayed message is due.
func (s *Store) GetPartitionStats(ctx context.Context, p *Partition) (*leatv1.TopicStats, Due, error) {
	r, err := s.callOnPartition(ctx, p, getPartitionStatsFunction)
	if err != nil {
		return nil, Due{}, err
	}
	stats := &leatv1.TopicStats{
		Messages:    r.readNumber(),
		StoredBytes: r.readNumber(),
		Scheduled:   r.readNumber(),
		Published:   r.readNumber(),
		Dropped:     r.readNumber(),
	}
	return stats, r.readDue(), r.getError()
}

// Trim removes a bounded part of what partitionLimits do not keep. It returns when there will be more to remove, and
// when the next delayed message is due.
func (s *Store) Trim(ctx context.Context, p *Partition, partitionLimits Limits) (nextTrim, nextDelayed Due, err error) {
	r, err := s.callOnPartition(ctx, p, trimFunction, wireLimits(partitionLimits).encode())
	if err != nil {
		return Due{}, Due{}, err
	}
	return r.readDue(), r.readDue(), r.getError()
}

// CheckMemory returns apierror.RedisFull if publishing bytes would take a partition's primary too near its maxmemory.
func (s *Store) CheckMemory(p *Partition, bytes int) error {
	return s.conn.CheckMemory(p.stateKey(), bytes)
}

// ReserveCopyMemory reports whether a partition's primary has bytes to spare for retry copies and dead letters.
func (s *Store) ReserveCopyMemory(p *Partition, bytes int) bool {
	return s.conn.ReserveCopyMemory(p.stateKey(), bytes)
}

// CanConfirmWrites reports, without I/O, whether a partition's primary is serving and has the replicas that it needs.
func (s *Store) CanConfirmWrites(p *Partition) bool { return s.conn.CanConfirmWrites(p.stateKey()) }
