package store

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

var (
	openGroupFunction     = newFunction("open_group", idempotent|preferDurable)
	dropGroupFunction     = newFunction("drop_group", idempotent|durable)
	getGroupStatsFunction = newFunction("get_group_stats", idempotent)
	seekFunction          = newFunction("seek", durable)
)

// Start is a position in the log: Earliest, Latest or a time in milliseconds.
type Start string

// The starts that are not times.
const (
	Earliest Start = ""
	Latest   Start = "latest"
)

// NewStart converts a request's start and start_time.
func NewStart(start leatv1.Start, startTime *timestamppb.Timestamp) Start {
	switch {
	case startTime != nil:
		return Start(strconv.FormatInt(max(startTime.AsTime().UnixMilli(), 0), 10))
	case start == leatv1.Start_START_LATEST:
		return Latest
	}
	return Earliest
}

// OpenGroup creates a group's state in a partition if it is missing.
func (s *Store) OpenGroup(ctx context.Context, g *Group, start Start) error {
	_, err := s.callOnGroup(ctx, g, openGroupFunction, string(start))
	return err
}

// DropGroup deletes a group's state from a partition, if it has any.
func (s *Store) DropGroup(ctx context.Context, g *Group) error {
	_, err := s.callOnGroup(ctx, g, dropGroupFunction)
	return ignoreStale(err)
}

// Seek moves a group in a partition. If it fails after its first call, the group's next fetches complete the seek.
func (s *Store) Seek(ctx context.Context, g *Group, target Start) error {
	for hasBegun, isInProgress := false, false; !hasBegun || isInProgress; {
		r, err := s.callOnGroup(ctx, g, seekFunction, string(target), hasBegun, newNonce(), g.IsOrdered)
		if err != nil {
			return err
		}
		hasBegun, isInProgress = r.readBool(), r.readBool()
		if err := r.getError(); err != nil {
			return err
		}
	}
	return nil
}

// GroupStats is the result of GetGroupStats.
type GroupStats struct {
	// Counts lacks the number of subscribers.
	Counts                       *leatv1.GroupStats
	NextLeaseExpiry, NextDelayed Due
}

// GetGroupStats returns a group's counts in a partition.
func (s *Store) GetGroupStats(ctx context.Context, g *Group) (GroupStats, error) {
	r, err := s.callOnGroup(ctx, g, getGroupStatsFunction)
	if err != nil {
		return GroupStats{}, err
	}
	counts := &leatv1.GroupStats{
		Ready: r.readNumber(), InFlight: r.readNumber(), Retrying: r.readNumber(), Dead: r.readNumber(),
	}
	if oldestMs := r.readNumber(); oldestMs > 0 {
		counts.OldestUnsettledAge = durationpb.New(time.Duration(r.call.now-oldestMs) * time.Millisecond)
	}
	counts.Acked = r.readNumber()
	counts.Retried = r.readNumber()
	counts.DeadLettered = r.readNumber()
	counts.Expired = r.readNumber()
	counts.Dropped = r.readNumber()
	return GroupStats{Counts: counts, NextLeaseExpiry: r.readDue(), NextDelayed: r.readDue()}, r.getError()
}
