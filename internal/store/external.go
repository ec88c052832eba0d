package store

import (
	"context"
	"crypto/sha1" //nolint:gosec // the only digest that Redis's Lua has; it detects change and protects no secret
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

var (
	peekListFunction         = newFunction("peek_list", readOnly)
	claimIdleEntriesFunction = newFunction("claim_idle_entries", idempotent)
)

const (
	blockTimeout = time.Second
	// pollInterval applies to the keys for which no blocking connection is free.
	pollInterval = 100 * time.Millisecond
)

// SourceList is a Redis list that external clients push to.
type SourceList struct {
	Key string
	// OldestIsLeft reports that producers call RPUSH.
	OldestIsLeft bool
}

// ListItems is the oldest items of a source list, oldest first.
type ListItems struct {
	SourceList
	Items []string
}

func (l *ListItems) appendArgs(args []any) []any {
	if l == nil {
		return append(args, "")
	}
	items := slices.Clone(l.Items)
	if !l.OldestIsLeft {
		slices.Reverse(items)
	}
	digest := sha1.Sum([]byte(strings.Join(items, "\x00"))) //nolint:gosec // see the import
	return append(args, l.Key, l.OldestIsLeft, len(items), fmt.Sprintf("%x", digest))
}

// PeekList returns up to maxCount of a list's oldest items without removing them.
func (s *Store) PeekList(ctx context.Context, p *Partition, list SourceList, maxCount int) (*ListItems, error) {
	r, err := s.callOnPartition(ctx, p, peekListFunction, list.Key, list.OldestIsLeft, maxCount)
	if err != nil {
		return nil, err
	}
	return &ListItems{SourceList: list, Items: r.readTexts()}, r.getError()
}

// WaitForListItem waits up to a second for a list to have an item, and reports whether it may have one.
func (s *Store) WaitForListItem(ctx context.Context, list SourceList) (bool, error) {
	// Moving an item to the end that it came from changes nothing.
	return s.runBlockingCommand(ctx, list.Key, "blmove", list.Key, list.Key, "left", "left", blockTimeout.Seconds())
}

// WaitForEntry waits up to a second for an external client to append to a plain partition, and reports whether one may
// have.
func (s *Store) WaitForEntry(ctx context.Context, p *Partition, after ident.EntryID) (bool, error) {
	key := p.getNormalLogKey()
	return s.runBlockingCommand(ctx, key,
		"xread", "count", 1, "block", blockTimeout.Milliseconds(), "streams", key, after.String())
}

// runBlockingCommand returns as soon as ctx ends. The command cannot be interrupted, and keeps its connection for up to
// blockTimeout longer.
func (s *Store) runBlockingCommand(ctx context.Context, key string, command ...any) (bool, error) {
	type result struct {
		hasReply bool
		err      error
	}
	done := make(chan result, 1)
	select {
	case s.blockingReads <- struct{}{}:
		go func() {
			commandCtx, cancel := context.WithTimeout(ctx, 3*blockTimeout)
			defer cancel()
			value, err := s.conn.Block(commandCtx, key, command...)
			<-s.blockingReads
			done <- result{value != nil, err}
		}()
	default:
		defer time.AfterFunc(pollInterval, func() { done <- result{hasReply: true} }).Stop()
	}
	select {
	case r := <-done:
		return r.hasReply, r.err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// ClaimIdleEntries claims the entries that external consumers of a plain partition's group have had for ackTimeout, and
// resets the idle time of leat's own. It returns the number of pages of pending entries.
func (s *Store) ClaimIdleEntries(ctx context.Context, g *Group, ackTimeout time.Duration) (pageCount int, err error) {
	const firstID = "-"
	for start := firstID; ; pageCount++ {
		r, err := s.callOnGroup(ctx, g, claimIdleEntriesFunction,
			newNonce(), g.IsOrdered, limits.ToMillis(ackTimeout), start)
		if err != nil {
			return 0, err
		}
		if start = r.readText(); start == firstID || r.getError() != nil {
			return pageCount, r.getError()
		}
	}
}
