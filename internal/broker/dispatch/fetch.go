package dispatch

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

// maxFetchCount keeps a frame small enough for the subscriber to process while the next is fetched.
const maxFetchCount = 1000

// fetch leases messages for the assigned consumers that have credit, and gives them their frames.
func (r *partitionReader) fetch(
	ctx context.Context, group *catalog.Group, assigned []*consumer,
) (*store.FetchResult, error) {
	partition := group.Partitions[r.index]
	consumers, requests, options := r.buildRequests(group, assigned)
	result, err := r.store.Fetch(ctx, partition, requests, options)
	if err != nil {
		return nil, err
	}
	r.isMemoryBound = result.IsMemoryBound

	classifier := deliveryClassifier{group: group, nowMs: result.NowMs}
	frames := make([]fetchResult, len(consumers))
	for i, c := range consumers {
		frames[i] = classifier.classifyLeases(c, result.Leases[i], requests[i].Credit-r.extraCredit)
	}
	r.updateExtraCredit(&classifier)
	if classifier.getSkippedCount()+len(classifier.excessTokens) > 0 {
		// The events of the next settlements must find the counters of this fetch.
		r.mu.Lock()
		for i, c := range consumers {
			c.counters[r.index].update(result.Counts[i])
		}
		r.mu.Unlock()
		if err := r.settleUndelivered(ctx, partition, &classifier); err != nil {
			return nil, err
		}
		result.HasMore = true
	}
	r.applyResult(result, consumers, frames)
	return result, nil
}

func (r *partitionReader) buildRequests(
	group *catalog.Group, assigned []*consumer,
) ([]*consumer, []store.FetchRequest, store.FetchOptions) {
	consumers := make([]*consumer, 0, len(assigned))
	requests := make([]store.FetchRequest, 0, len(assigned))
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range assigned {
		if credit := c.getCredit(); credit > 0 {
			c.counters[r.index].leasesUnconfirmed = true
			consumers = append(consumers, c)
			requests = append(requests, store.FetchRequest{
				Consumer:   c.applyDefaults(group),
				Credit:     credit + r.extraCredit,
				ByteCredit: c.requestedBytes,
				IsIdle:     c.getInFlightCount() == 0,
			})
		}
	}
	return consumers, requests, store.FetchOptions{ReportsGap: r.streamCount > 0, IsMemoryBound: r.isMemoryBound}
}

// updateExtraCredit lets a group whose filter skips most messages read far ahead of a small credit.
func (r *partitionReader) updateExtraCredit(classifier *deliveryClassifier) {
	const minIncrease = 4
	skippedCount := classifier.getSkippedCount()
	if skippedCount > classifier.deliveredCount {
		r.extraCredit = min(2*r.extraCredit+minIncrease, maxFetchCount)
	} else if len(classifier.excessTokens) > 0 || skippedCount == 0 {
		r.extraCredit /= 2
	}
}

func (r *partitionReader) settleUndelivered(ctx context.Context, g *store.Group, classifier *deliveryClassifier) error {
	_, err := r.store.Release(ctx, g, classifier.excessTokens, false)
	return errors.Join(err,
		r.settler.Complete(ctx, g, store.Dropped, classifier.lostTokens),
		r.settler.Complete(ctx, g, store.Expired, classifier.expiredTokens),
		r.settler.Complete(ctx, g, store.Filtered, classifier.filteredTokens),
		r.settler.Fail(ctx, g, classifier.undeliverable, false),
	)
}

func (r *partitionReader) applyResult(result *store.FetchResult, consumers []*consumer, frames []fetchResult) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if result.DroppedCount > 0 || (r.generation != 0 && r.generation != result.Generation) {
		r.reportGap(result.DroppedCount)
	}
	priority := cmp.Or(result.HighestPriority, ident.Normal)
	if r.readiness != exhausted && r.highestPriority != 0 {
		// An event during the fetch may have reported a higher priority.
		priority = min(priority, r.highestPriority)
	}
	r.highestPriority = priority
	r.generation = result.Generation
	r.lastEntryID = result.LastID
	r.needsIdleConsumer = result.NeedsIdleConsumer

	for i, c := range consumers {
		counters, next := &c.counters[r.index], frames[i]
		counters.update(result.Counts[i])
		counters.leasesUnconfirmed = false
		counters.receivedSerial = max(counters.receivedSerial, next.lastSerial)
		if next.frame != nil && len(next.frame.Deliveries) > 0 {
			next.partitionIndex = r.index
			c.meanMessageBytes = next.frame.Bytes / len(next.frame.Deliveries)
			c.rate.RecordSettled(time.Now(), 0, true)
			c.setResult(next)
		}
	}
}
