package publish

import (
	"context"
	"errors"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store"
)

// encodedIDBytes is about the length of a message id.
const encodedIDBytes = 28

// writeRequests gives each request its results or its error.
func (p *Publisher) writeRequests(ctx context.Context, partition *store.Partition, requests []*partitionRequest) error {
	for _, request := range requests {
		request.prepare()
	}
	for len(requests) > 0 {
		var shared []*partitionRequest
		shared, requests = splitByDedupKey(requests)
		sharedErr := p.write(ctx, partition, shared, nil)
		for _, request := range shared {
			err := sharedErr
			// A request may fit although the shared write did not.
			if !request.isDone && len(shared) > 1 && errors.Is(sharedErr, apierror.TopicFull) {
				err = p.write(ctx, partition, []*partitionRequest{request}, nil)
			}
			if !request.isDone {
				request.err = err
			}
		}
	}
	return nil
}

// write stores requests atomically. If Redis reports duplicates, the write is built again without them. listItems is
// nil unless the messages come from a source list.
func (p *Publisher) write(
	ctx context.Context, partition *store.Partition, requests []*partitionRequest, listItems *store.ListItems,
) error {
	hasFreedExpired := false
	for b := buildWrite(partition, requests, p.store.Now()); !b.isEmpty(); {
		b.ListItems = listItems
		result, err := p.storeWrite(ctx, b)
		if err != nil {
			return err
		}
		switch result.Outcome {
		case store.Stored:
			p.promoter.ScheduleAt(partition, result.NextDelayed.At)
			p.trimmer.RecordChange(partition, result.StoredBytes)
			fillResults(partition, requests, &result.Offsets)
			return nil
		case store.Duplicate:
			for i := range result.ExistingRecords {
				record := &result.ExistingRecords[i]
				owner := b.dedupOwners[record.Index]
				owner.request.markDuplicate(owner.key, decodeDedupValue(partition.Index, record))
			}
			b = buildWrite(partition, requests, p.store.Now())
		case store.PromotionInProgress:
			if b.Keys == nil {
				// Most likely the due messages have other keys, and the write need not wait.
				b.Keys = listKeys(requests)
				p.promoter.ScheduleAt(partition, time.Now())
			} else if err := p.promoteDueMessages(ctx, partition); err != nil {
				return err
			}
		case store.Full:
			if hasFreedExpired || !result.NextExpiry.Passed {
				return newTopicFullError(partition, result)
			}
			p.expirer.FreeCapacity(ctx, partition)
			hasFreedExpired = true
		case store.EntryIDOverflow:
			return apierror.InvalidKey.Errorf(
				"the entry ids of stream_key %q are not times, so leat cannot append to it: publish with XADD",
				partition.Stream)
		case store.SourceListChanged:
			return nil
		case store.TrimInProgress:
		}
	}
	fillResults(partition, requests, &store.WriteOffsets{})
	return nil
}

// storeWrite evicts settled entries before it rejects a write for Redis's memory.
func (p *Publisher) storeWrite(ctx context.Context, b *writeBuilder) (store.WriteResult, error) {
	result, err := p.storeWriteIfMemoryAllows(ctx, b)
	if errors.Is(err, apierror.RedisFull) {
		if hasEvicted, evictErr := p.trimmer.EvictHistory(ctx); hasEvicted && evictErr == nil {
			return p.storeWriteIfMemoryAllows(ctx, b)
		}
	}
	return result, err
}

func (p *Publisher) storeWriteIfMemoryAllows(ctx context.Context, b *writeBuilder) (store.WriteResult, error) {
	err := p.store.CheckMemory(b.partition, b.bytes)
	if b.ListItems != nil && errors.Is(err, apierror.RedisFull) && p.canMoveWhileFull(ctx, b) {
		err = nil
	}
	if err != nil {
		return store.WriteResult{}, err
	}
	return p.store.Publish(ctx, b.partition, &b.Write)
}

// promoteDueMessages returns once the messages that are due now are in the log.
func (p *Publisher) promoteDueMessages(ctx context.Context, partition *store.Partition) error {
	for startedAt := time.Now(); ; {
		next, err := p.store.PromoteDelayed(ctx, partition)
		if err != nil || !next.Passed || next.At.After(startedAt) {
			return err
		}
	}
}

func fillResults(partition *store.Partition, requests []*partitionRequest, offsets *store.WriteOffsets) {
	var encoder ident.TokenEncoder
	for _, request := range requests {
		if request.isDone {
			continue
		}
		encoder.Grow(encodedIDBytes * len(request.relativeIDs))
		for i, id := range request.relativeIDs {
			request.results[i].Id = encoder.EncodeID(id.resolve(partition.Index, offsets))
		}
		request.isDone = true
	}
}

func newTopicFullError(p *store.Partition, result store.WriteResult) error {
	setting, limit := "max_bytes", p.Limits.MaxBytes
	if result.ExceedsMaxMessages {
		setting, limit = "max_messages", p.Limits.MaxMessages
	}
	if result.SlowestGroup != "" && !p.Limits.DropOldest {
		return apierror.TopicFull.Errorf(
			"topic %q is at its %s (%d for each partition), and group %q is furthest behind: "+
				"consume its backlog, remove its dead letters, delete it, or raise %[2]s",
			p.Topic, setting, limit, result.SlowestGroup)
	}
	return apierror.TopicFull.Errorf(
		"topic %q would exceed its %s (%d for each partition): raise %[2]s, "+
			"send less at once, set history if no group is to read it, or remove dead letters and delayed messages",
		p.Topic, setting, limit)
}
