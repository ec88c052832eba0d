// Package publish stores messages in topics: it routes them to partitions, coalesces concurrent requests into one
// write, packs and deduplicates them, cancels delayed ones and drains source lists. It imports catalog, maintenance,
// store and base.
package publish

import (
	"context"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/coalesce"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/store"
)

// Publisher writes to the topics of one namespace.
type Publisher struct {
	store    *store.Store
	catalog  *catalog.Catalog
	promoter maintenance.Promoter
	trimmer  *maintenance.Trimmer
	expirer  *maintenance.Expirer
	queue    coalesce.Queue[*store.Partition, *partitionRequest]
	// requestCount rotates the requests that can go to any partition.
	requestCount atomic.Uint64
}

// New returns a Publisher.
func New(
	s *store.Store, c *catalog.Catalog,
	promoter maintenance.Promoter, trimmer *maintenance.Trimmer, expirer *maintenance.Expirer,
) *Publisher {
	p := &Publisher{store: s, catalog: c, promoter: promoter, trimmer: trimmer, expirer: expirer}
	p.queue.Write = p.writeRequests
	p.queue.MaxWeight = maxWriteWeight
	return p
}

// Publish stores a validated request.
func (p *Publisher) Publish(ctx context.Context, request *leatv1.PublishRequest) (*leatv1.PublishResponse, error) {
	results := newResults(len(request.GetMessages()))
	err := p.catalog.WithTopic(ctx, request.GetTopic(), catalog.CreateIfMissing, func(topic *catalog.Topic) error {
		return parallel.ForEach(p.route(topic, request, results), func(part *partitionRequest) error {
			if err := p.queue.Do(ctx, part.partition, part, part.getWeight()); err != nil {
				return err
			}
			return part.err
		})
	})
	if err != nil {
		return nil, err
	}
	return &leatv1.PublishResponse{Results: results}, nil
}

// newResults puts the results in one allocation.
func newResults(count int) []*leatv1.PublishResult {
	values, results := make([]leatv1.PublishResult, count), make([]*leatv1.PublishResult, count)
	for i := range values {
		results[i] = &values[i]
	}
	return results
}

// GetPartitionIndex returns the partition of a key: its XXH64 with seed 0, modulo partitionCount.
func GetPartitionIndex(key string, partitionCount int) int {
	return int(xxhash.Sum64String(key) % uint64(partitionCount))
}

// route splits the messages that have no result yet by partition. A duplicate must reach the partition of the
// original, so an idempotency key selects the partition of a message without a key.
func (p *Publisher) route(
	topic *catalog.Topic, request *leatv1.PublishRequest, results []*leatv1.PublishResult,
) []*partitionRequest {
	for _, result := range results {
		// An earlier attempt may have marked a duplicate of a message that it did not store.
		result.Duplicate = result.GetDuplicate() && result.GetId() != ""
	}
	requestKey, partitionCount := request.GetIdempotencyKey(), len(topic.Partitions)
	if partitionCount == 1 {
		return []*partitionRequest{{
			partition: topic.Partitions[0], idempotencyKey: requestKey,
			messages: request.GetMessages(), results: results,
		}}
	}
	var defaultIndex int
	if requestKey != "" {
		defaultIndex = GetPartitionIndex(requestKey, partitionCount)
	} else {
		defaultIndex = p.chooseWritablePartition(topic.Partitions)
	}
	var parts []*partitionRequest
	byPartition := make([]*partitionRequest, partitionCount)
	for i, message := range request.GetMessages() {
		index := defaultIndex
		switch {
		case results[i].GetId() != "":
			continue
		case message.GetKey() != "":
			index = GetPartitionIndex(message.GetKey(), partitionCount)
		case message.GetIdempotencyKey() != "":
			index = GetPartitionIndex(message.GetIdempotencyKey(), partitionCount)
		}
		part := byPartition[index]
		if part == nil {
			part = &partitionRequest{partition: topic.Partitions[index], idempotencyKey: requestKey}
			byPartition[index] = part
			parts = append(parts, part)
		}
		part.messages = append(part.messages, message)
		part.results = append(part.results, results[i])
	}
	return parts
}

// chooseWritablePartition returns the next partition in round-robin order that can confirm a write. If none can, the
// write to any reports why.
func (p *Publisher) chooseWritablePartition(partitions []*store.Partition) (index int) {
	for range partitions {
		index = int(p.requestCount.Add(1) % uint64(len(partitions)))
		if p.store.CanConfirmWrites(partitions[index]) {
			break
		}
	}
	return index
}
