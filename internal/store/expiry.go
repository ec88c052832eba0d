package store

import (
	"context"

	"github.com/leatmq/leat/internal/base/ident"
)

var (
	updateNextExpiryFunction     = newFunction("update_next_expiry", idempotent)
	deleteExpiredEntriesFunction = newFunction("delete_expired_entries", idempotent)
)

// ExpiryState is what a partition knows about the ttl of its messages.
type ExpiryState struct {
	// Next is not later than the first expiry of an unsettled message. It is zero if none has a ttl.
	Next           Due
	publishedCount int64
}

// GetExpiryState precedes a scan for expired messages.
func (s *Store) GetExpiryState(ctx context.Context, p *Partition) (ExpiryState, error) {
	const readOnlyCount = -1
	r, err := s.callOnPartition(ctx, p, updateNextExpiryFunction, readOnlyCount, 0)
	if err != nil {
		return ExpiryState{}, err
	}
	return ExpiryState{Next: r.readDue(), publishedCount: r.readNumber()}, r.getError()
}

// SetNextExpiry stores the earliest expiry time that a scan found, or 0. beforeScan is from GetExpiryState.
func (s *Store) SetNextExpiry(ctx context.Context, p *Partition, beforeScan ExpiryState, nextExpiryMs int64) error {
	_, err := s.callOnPartition(ctx, p, updateNextExpiryFunction, beforeScan.publishedCount, nextExpiryMs)
	return err
}

// DeleteExpiredEntries deletes entries whose messages have all expired, except those that a group has pending.
func (s *Store) DeleteExpiredEntries(
	ctx context.Context, p *Partition, priority ident.Priority, ids []ident.EntryID,
) error {
	for len(ids) > 0 {
		args := []any{uint8(priority)}
		for _, id := range ids[:min(len(ids), maxRangesPerCall)] {
			args = append(args, id.String())
		}
		r, err := s.callOnPartition(ctx, p, deleteExpiredEntriesFunction, args...)
		if err != nil {
			return err
		}
		ids = ids[r.readCount(len(ids)):]
		if err := r.getError(); err != nil {
			return err
		}
	}
	return nil
}
