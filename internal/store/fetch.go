package store

import (
	"context"
	"errors"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

// RegisterConsumer releases the leases of a fetch whose reply was lost.
var fetchFunction = newFunctionVariants("fetch", nonIdempotent)

// FetchRequest is one consumer's request for messages.
type FetchRequest struct {
	Consumer
	Credit, ByteCredit int
	// IsIdle reports that the consumer has nothing in flight in any partition, and so can isolate a poison candidate.
	IsIdle bool
}

// FetchOptions apply to a whole fetch.
type FetchOptions struct {
	// ReportsGap takes the count of dropped messages, for a NOTICE_GAP.
	ReportsGap bool
	// IsMemoryBound is that of the previous result.
	IsMemoryBound bool
}

// Lease is messages of one pending batch that are now in flight.
type Lease struct {
	// Token is that of each message, except for its index.
	Token   ident.Token
	Indexes []uint8
	// Content is set if the messages are stored in the log, and Copy otherwise.
	Content Content
	Copy    string
}

// FetchResult is the result of Fetch.
type FetchResult struct {
	// NowMs is Redis's clock.
	NowMs int64
	// Generation distinguishes the group's state from an earlier one that Redis lost.
	Generation int64
	// HasMore reports that more could be leased now, and NeedsIdleConsumer that a poison candidate could be, to a
	// consumer with nothing in flight.
	HasMore, NeedsIdleConsumer bool
	// HighestPriority is the highest that may have more, or 0 if the partition has only one.
	HighestPriority ident.Priority
	// DroppedCount is the number of messages that were removed before the group settled them.
	DroppedCount                            int64
	NextLeaseExpiry, NextRetry, NextDelayed Due
	// IsMemoryBound reports that the group has too many failed messages to read the log while Redis is past maxmemory.
	// IsMemoryBlocked reports that this is the case now. No event announces its end.
	IsMemoryBound, IsMemoryBlocked bool
	// LastID is that of the last entry of the normal priority.
	LastID      ident.EntryID
	LeasedCount int
	// Leases and Counts have an element for each request.
	Leases [][]Lease
	Counts []ConsumerCounts
}

// Fetch leases messages to consumers.
func (s *Store) Fetch(
	ctx context.Context, g *Group, requests []FetchRequest, options FetchOptions,
) (*FetchResult, error) {
	r, err := s.callFetch(ctx, g, requests, options.ReportsGap, options.IsMemoryBound)
	isPastMaxMemory := options.IsMemoryBound && errors.Is(err, apierror.RedisFull)
	if isPastMaxMemory {
		r, err = s.callFetch(ctx, g, requests, options.ReportsGap, false)
	}
	if err != nil {
		return nil, err
	}
	result := &FetchResult{
		NowMs:             r.call.now,
		Generation:        r.readNumber(),
		HasMore:           r.readBool(),
		NeedsIdleConsumer: r.readBool(),
		HighestPriority:   ident.Priority(r.readNumber()),
		DroppedCount:      r.readNumber(),
		NextLeaseExpiry:   r.readDue(),
		NextRetry:         r.readDue(),
		NextDelayed:       r.readDue(),
		IsMemoryBound:     r.readBool(),
		LastID:            r.readEntryID(),
		Leases:            make([][]Lease, len(requests)),
		Counts:            make([]ConsumerCounts, len(requests)),
	}
	result.IsMemoryBlocked = result.IsMemoryBound && isPastMaxMemory
	// The function did not read the log, because it could not know whether Redis is past maxmemory.
	result.HasMore = result.HasMore || (result.IsMemoryBound && !options.IsMemoryBound)
	missingRefs := s.readLeases(g, r.readList(), result)
	counts := r.readList()
	for i := range result.Counts {
		result.Counts[i] = counts.readConsumerCounts()
	}
	if r.getError() != nil || len(missingRefs) == 0 {
		return result, r.getError()
	}

	contents, err := s.GetContents(ctx, g, missingRefs)
	for _, leases := range result.Leases {
		for i := range leases {
			if leases[i].Content.decoded == nil && leases[i].Token.Storage == ident.StoredInLog {
				leases[i].Content = contents[NewBatchRef(leases[i].Token)]
			}
		}
	}
	return result, err
}

func (s *Store) callFetch(
	ctx context.Context, g *Group, requests []FetchRequest, reportsGap, isBelowMaxMemory bool,
) (reply, error) {
	args := append(s.newGroupArgs(g, 1+4*len(requests)), wireFetchHeader{
		Nonce:            newNonce(),
		CacheTag:         s.cacheTag,
		MaxBlockedCount:  limits.MaxKeyBlocked,
		IsOrdered:        g.IsOrdered,
		IsBelowMaxmemory: isBelowMaxMemory,
		ReportsGap:       reportsGap,
	}.encode())
	for i := range requests {
		request := &requests[i]
		args = append(args, wireFetchRequest{
			AckTimeout: uint64(limits.ToMillis(request.AckTimeout)),
			Credit:     uint32(request.Credit),
			ByteCredit: uint32(request.ByteCredit),
			IsIdle:     request.IsIdle,
		}.encode())
		args = s.appendConsumerArgs(args, &request.Consumer)
	}
	return s.call(ctx, &g.keyspace, fetchFunction.choose(!isBelowMaxMemory), args...)
}

// readLeases adds the leases to result, and returns the references of the content that did not come with them.
func (s *Store) readLeases(g *Group, list reply, result *FetchResult) (missingRefs []BatchRef) {
	for list.hasMore() {
		var header wireLeaseHeader
		if encoded := list.readText(); !header.decode(encoded) || int(header.RequestIndex) >= len(result.Leases) {
			list.reject("a lease header", encoded)
			return nil
		}
		lease := Lease{Token: list.parseBatchName(g.Partition, header.BatchName, 0)}
		lease.Token.Nonce = header.Nonce
		lease.Token.Salt = header.Salt
		lease.Token.Serial = header.Serial
		lease.Token.Attempt = int32(header.Attempt)
		lease.Indexes = make([]uint8, 0, len(header.States))
		for i := range len(header.States) {
			if header.States[i] == header.State {
				lease.Indexes = append(lease.Indexes, lease.Token.Index+uint8(i))
			}
		}

		ref := NewBatchRef(lease.Token)
		switch content := list.readAny().(type) {
		case []any:
			lease.Content = s.readContent(g.Partition, ref.Priority, ref.Entry, &reply{items: content, call: list.call})
			if len(header.States) > 1 && lease.Content.decoded != nil {
				s.contents.add(newGroupContentKey(g, ref), lease.Content)
			}
		case string:
			lease.Copy = content
		case int64:
			if lease.Token.Storage == ident.StoredInLog {
				missingRefs = append(missingRefs, ref)
			}
		default:
			list.reject("the content of a lease", content)
		}
		result.Leases[header.RequestIndex] = append(result.Leases[header.RequestIndex], lease)
		result.LeasedCount += len(lease.Indexes)
	}
	return missingRefs
}
