package store

import (
	"context"
	"time"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/redis/redisconn"
)

var (
	completeFunction = newFunction("complete", idempotent)
	extendFunction   = newFunction("extend", idempotent)
	// A second call would be harmless, but would report its own tokens as stale.
	releaseFunction = newFunction("release", nonIdempotent)
)

// These limits keep one call within a few milliseconds.
const (
	maxRangesPerCall   = 400
	maxMessagesPerCall = 2000
)

// CompletionReason is why a message is complete for a group. It selects the counter that is incremented.
type CompletionReason string

// The reasons, as lua/functions/complete.lua describes them.
const (
	Acked    CompletionReason = "acked"
	Expired  CompletionReason = "expired"
	Dropped  CompletionReason = "dropped"
	Filtered CompletionReason = "filtered"
)

// callOnTokens calls function with firstArg and a bounded number of token ranges at a time. readReply receives the
// index in tokens at which each range starts.
func (s *Store) callOnTokens(
	ctx context.Context, g *Group, function *redisconn.Function, firstArg any, tokens []ident.Token,
	readReply func(r *reply, rangeStarts []int),
) error {
	for next := 0; next < len(tokens); {
		args := append(s.newGroupArgs(g, 8), firstArg)
		var rangeStarts []int
		for first := next; next < len(tokens) &&
			len(rangeStarts) < maxRangesPerCall && next-first < maxMessagesPerCall; {
			count := countTokenRange(tokens[next:])
			args = append(args, encodeTokenRange(tokens[next], count))
			rangeStarts = append(rangeStarts, next)
			next += count
		}
		r, err := s.call(ctx, &g.keyspace, function, args...)
		if err != nil {
			return err
		}
		readReply(&r, rangeStarts)
		if err := r.getError(); err != nil {
			return err
		}
	}
	return nil
}

// CompleteMessages completes messages for a group, and returns the partition's stored bytes.
func (s *Store) CompleteMessages(
	ctx context.Context, g *Group, reason CompletionReason, tokens []ident.Token,
) (storedBytes int64, err error) {
	err = s.callOnTokens(ctx, g, completeFunction, string(reason), tokens, func(r *reply, _ []int) {
		storedBytes = r.readNumber()
	})
	return storedBytes, err
}

// readCurrentParts reads the list of TokenRanges.handle_current in lua/lib/token_ranges.lua.
func (r *reply) readCurrentParts(rangeCount int, visit func(rangeIndex, offset, count int)) {
	for list := r.readList(); list.hasMore(); {
		rangeIndex, _ := list.readIndex(rangeCount)
		offset, count := int(list.readNumber()), int(list.readNumber())
		if list.getError() == nil {
			visit(rangeIndex, offset, count)
		}
	}
}

// callOnCurrentTokens reports for each token whether it was current.
func (s *Store) callOnCurrentTokens(
	ctx context.Context, g *Group, function *redisconn.Function, firstArg any, tokens []ident.Token,
) ([]bool, error) {
	isCurrent := make([]bool, len(tokens))
	return isCurrent, s.callOnTokens(ctx, g, function, firstArg, tokens, func(r *reply, rangeStarts []int) {
		r.readCurrentParts(len(rangeStarts), func(rangeIndex, offset, count int) {
			for i := range count {
				isCurrent[rangeStarts[rangeIndex]+offset+i] = true
			}
		})
	})
}

// Release makes messages ready without spending an attempt, and reports for each token whether it was current.
// isByConsumer reports that the subscriber had received them.
func (s *Store) Release(ctx context.Context, g *Group, tokens []ident.Token, isByConsumer bool) ([]bool, error) {
	return s.callOnCurrentTokens(ctx, g, releaseFunction, isByConsumer, tokens)
}

// Extend sets the deadline of deliveries to duration from now, or to their ack timeout if it is 0. It reports for each
// token whether it was current.
func (s *Store) Extend(ctx context.Context, g *Group, tokens []ident.Token, duration time.Duration) ([]bool, error) {
	return s.callOnCurrentTokens(ctx, g, extendFunction, limits.ToMillis(duration), tokens)
}
