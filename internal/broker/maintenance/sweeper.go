package maintenance

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/leatmq/leat/internal/base/throttle"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/store"
)

const (
	partitionSweepInterval = 10 * time.Second
	groupSweepInterval     = time.Minute
	// sweepRate is in targets a second.
	sweepRate     = 10
	sweepPageSize = 100
)

// Sweeper schedules a job for every target at start and then periodically, to find the work that no traffic reveals.
type Sweeper[T Target] struct {
	scheduler *Scheduler[T]
	interval  time.Duration
	forEach   func(ctx context.Context, visit func(T) error) error
	limiter   *rate.Limiter
	failures  *throttle.Logger
}

func newSweeper[T Target](
	scheduler *Scheduler[T], interval time.Duration, log *slog.Logger,
	forEach func(context.Context, func(T) error) error,
) *Sweeper[T] {
	return &Sweeper[T]{scheduler, interval, forEach, rate.NewLimiter(sweepRate, sweepPageSize), throttle.NewLogger(log)}
}

// NewPartitionSweeper returns a Sweeper over all partitions.
func NewPartitionSweeper(
	c *catalog.Catalog, scheduler *Scheduler[*store.Partition], log *slog.Logger,
) *Sweeper[*store.Partition] {
	return newSweeper(scheduler, partitionSweepInterval, log,
		func(ctx context.Context, visit func(*store.Partition) error) error {
			return forEachPartition(ctx, c, visit)
		})
}

// NewGroupSweeper returns a Sweeper over all groups in all partitions.
func NewGroupSweeper(c *catalog.Catalog, scheduler *Scheduler[*store.Group], log *slog.Logger) *Sweeper[*store.Group] {
	return newSweeper(scheduler, groupSweepInterval, log,
		func(ctx context.Context, visit func(*store.Group) error) error {
			return forEachTopic(ctx, c, func(topic *catalog.Topic) error {
				return forEachGroup(ctx, c, topic, func(group *catalog.Group) error {
					return visitAll(group.Partitions, visit)
				})
			})
		})
}

// Run sweeps until ctx ends.
func (s *Sweeper[T]) Run(ctx context.Context) error {
	for {
		if err := s.runOnce(ctx); err != nil {
			s.failures.Warn(ctx, "sweep failed; retrying", err, "task", s.scheduler.jobName, "retry_delay", s.interval)
		}
		select {
		case <-time.After(s.interval):
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *Sweeper[T]) runOnce(ctx context.Context) error {
	return s.forEach(ctx, func(target T) error {
		s.scheduler.ScheduleAt(target, time.Now())
		return s.limiter.Wait(ctx)
	})
}

func visitAll[T any](items []T, visit func(T) error) error {
	for _, item := range items {
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}

// visitPages visits the items of a listing whose pages continue after a name.
func visitPages[T any](listPage func(after string) ([]T, string, error), visit func(T) error) error {
	for after := ""; ; {
		items, next, err := listPage(after)
		if err == nil {
			err = visitAll(items, visit)
		}
		if err != nil || next == "" {
			return err
		}
		after = next
	}
}

func forEachTopic(ctx context.Context, c *catalog.Catalog, visit func(*catalog.Topic) error) error {
	return visitPages(func(after string) ([]*catalog.Topic, string, error) {
		return c.ListTopics(ctx, "", after, sweepPageSize)
	}, visit)
}

func forEachGroup(
	ctx context.Context, c *catalog.Catalog, topic *catalog.Topic, visit func(*catalog.Group) error,
) error {
	return visitPages(func(after string) ([]*catalog.Group, string, error) {
		return c.ListGroups(ctx, topic, after, sweepPageSize)
	}, visit)
}

func forEachPartition(ctx context.Context, c *catalog.Catalog, visit func(*store.Partition) error) error {
	return forEachTopic(ctx, c, func(topic *catalog.Topic) error { return visitAll(topic.Partitions, visit) })
}

// reloadPartition returns a partition with its topic's current settings, or store.ErrStale if it no longer exists.
func reloadPartition(
	ctx context.Context, c *catalog.Catalog, p *store.Partition,
) (*catalog.Topic, *store.Partition, error) {
	topic, err := c.GetTopic(ctx, p.Topic, catalog.MustExist)
	if catalog.IsNotFound(err) || (err == nil && int(p.Index) >= len(topic.Partitions)) {
		return nil, nil, store.ErrStale
	} else if err != nil {
		return nil, nil, err
	}
	return topic, topic.Partitions[p.Index], nil
}
