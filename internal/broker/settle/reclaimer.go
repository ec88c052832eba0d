package settle

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/store"
)

// Reclaimer fails the deliveries whose lease has expired or whose broker has died. A group's dispatcher calls it while
// it reads the group; its scheduled job covers the groups that no broker reads.
type Reclaimer struct {
	*maintenance.Scheduler[*store.Group]
	settler *Settler
}

// NewReclaimer returns a Reclaimer.
func NewReclaimer(settler *Settler, log *slog.Logger) *Reclaimer {
	r := &Reclaimer{settler: settler}
	r.Scheduler = maintenance.NewScheduler("reclaim", r.runOnce, log)
	return r
}

func (r *Reclaimer) runOnce(ctx context.Context, partition *store.Group) (store.Due, error) {
	group, err := r.settler.catalog.GetGroup(ctx, partition.Topic, partition.Name, catalog.MustExist, store.Earliest)
	if catalog.IsNotFound(err) || (err == nil && int(partition.Index) >= len(group.Partitions)) {
		return store.Due{}, nil
	} else if err != nil {
		return store.Due{}, err
	}
	partition = group.Partitions[partition.Index]
	if err := r.EvictDeadConsumers(ctx, partition); err != nil {
		return store.Due{}, err
	}
	for {
		stats, err := r.settler.store.GetGroupStats(ctx, partition)
		if err != nil || !stats.NextLeaseExpiry.Passed {
			return stats.NextLeaseExpiry, err
		}
		if err := r.ReclaimExpiredLeases(ctx, group, partition); err != nil {
			return store.Due{}, err
		}
	}
}

// ReclaimExpiredLeases fails a bounded number of deliveries whose lease has expired.
func (r *Reclaimer) ReclaimExpiredLeases(ctx context.Context, group *catalog.Group, partition *store.Group) error {
	leases, err := r.settler.store.FindExpiredLeases(ctx, partition)
	if err != nil {
		return err
	}
	failures := make([]*store.Failure, len(leases))
	for i, lease := range leases {
		reason := fmt.Sprintf("ack_timeout passed while subscriber %q had the message", lease.ConsumerName)
		if lease.HasCrashed {
			reason = fmt.Sprintf("the stream of subscriber %q broke, or its broker crashed, while it had the message",
				lease.ConsumerName)
		}
		wasOnlyDelivery := lease.IsOnlyInPartition && (lease.IsOnlyPartition || len(group.Partitions) == 1)
		failures[i] = &store.Failure{
			Token: lease.Token, RetryDecision: decideAfterExpiry(group.Config, lease, wasOnlyDelivery), Reason: reason,
		}
	}
	return r.settler.Fail(ctx, partition, failures, true)
}

// EvictDeadConsumers ends the streams of dead brokers, which makes their leases expire.
func (r *Reclaimer) EvictDeadConsumers(ctx context.Context, partition *store.Group) error {
	_, deadStreams, err := r.settler.store.ListStreams(ctx, partition)
	if err != nil {
		return err
	}
	for consumerID := range deadStreams {
		if err := r.settler.store.UnregisterConsumer(ctx, partition, consumerID, 0, store.MaxSerial); err != nil {
			return err
		}
	}
	return nil
}
