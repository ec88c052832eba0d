package publish

import (
	"context"
	"sync"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

// Cancel deletes the delayed messages that a validated request names.
func (p *Publisher) Cancel(ctx context.Context, request *leatv1.CancelRequest) (*leatv1.CancelResponse, error) {
	idsByPartition := map[uint8][]ident.ID{}
	for _, text := range request.GetIds() {
		id, err := ident.ParseID("an id in ids", text)
		if err != nil {
			return nil, err
		}
		if id.Delayed {
			idsByPartition[id.Partition] = append(idsByPartition[id.Partition], id)
		}
	}
	var (
		mu           sync.Mutex
		cancelledIDs []string
	)
	recordCancelled := func(id ident.ID) {
		mu.Lock()
		defer mu.Unlock()
		if len(cancelledIDs) < limits.MaxCancelledIDs {
			cancelledIDs = append(cancelledIDs, id.String())
		}
	}
	err := p.catalog.WithTopic(ctx, request.GetTopic(), catalog.MustExist, func(topic *catalog.Topic) error {
		keysByPartition := make([][]string, len(topic.Partitions))
		for _, key := range request.GetKeys() {
			index := GetPartitionIndex(key, len(topic.Partitions))
			keysByPartition[index] = append(keysByPartition[index], key)
		}
		return parallel.ForEach(topic.Partitions, func(partition *store.Partition) error {
			ids, keys := idsByPartition[partition.Index], keysByPartition[partition.Index]
			return p.store.CancelDelayed(ctx, partition, ids, keys, recordCancelled)
		})
	})
	if err != nil {
		return nil, err
	}
	return &leatv1.CancelResponse{CancelledIds: cancelledIDs}, nil
}
