package catalog

import (
	"context"
	"errors"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/store"
)

// RepairTopic handles store.ErrStale. It recreates missing partition state if the topic's record still exists, and
// in any case invalidates the cached topic.
func (c *Catalog) RepairTopic(ctx context.Context, topic *Topic) error {
	defer c.topics.invalidate(topic.Name)
	current, _, err := c.readTopic(ctx, topic.Name, topic)
	if err != nil || !current.isLive() || !current.HasSameUID(topic) {
		return err
	}
	_, err = c.openPartitions(ctx, topic)
	return err
}

// RepairGroup handles store.ErrStale for a group and its topic, as RepairTopic does for a topic.
func (c *Catalog) RepairGroup(ctx context.Context, group *Group) error {
	defer c.groups.invalidate(group.getRecordName())
	if err := c.RepairTopic(ctx, group.Topic); err != nil {
		return err
	}
	current, _, err := c.readGroup(ctx, group.Topic, group.Name, group)
	if err != nil || !current.isLive() || !current.HasSameUID(group) {
		return err
	}
	return ignoreStale(c.initGroupPosition(ctx, current))
}

// openPartitions creates the state of each partition that has none. It returns the names of the consumer groups that
// the topic's external stream, if any, already has.
func (c *Catalog) openPartitions(ctx context.Context, topic *Topic) (externalGroups []string, err error) {
	err = parallel.ForEach(topic.Partitions, func(partition *store.Partition) error {
		groups, err := c.store.OpenPartition(ctx, partition)
		if partition.Stream != "" {
			externalGroups = groups
		}
		return err
	})
	if errors.Is(err, store.ErrStale) {
		return nil, apierror.RedisUnavailable.Errorf(
			"topic %q was deleted and recreated concurrently: retry", topic.Name)
	}
	if err != nil {
		return nil, err
	}
	// A concurrent deletion may have dropped these partitions before they were opened.
	isDeleted, err := c.IsTopicDeleted(ctx, topic)
	if err == nil && isDeleted {
		err = c.dropPartitions(ctx, topic)
	}
	return externalGroups, err
}

// initGroupPosition creates the group's state, at the start position in its record, in each partition that has none.
// It then clears that position, so that state which Redis loses later is recreated at the earliest message.
func (c *Catalog) initGroupPosition(ctx context.Context, group *Group) error {
	err := parallel.ForEach(group.Partitions, func(partition *store.Group) error {
		return c.store.OpenGroup(ctx, partition, group.record.Start)
	})
	if err != nil {
		return err
	}
	// A concurrent deletion may have dropped the group's state before it was created.
	lookup, err := c.store.GetRecord(ctx, group.getRecordName(), group.record.UID)
	switch {
	case err != nil:
		return err
	case lookup.Deleted:
		return c.dropGroupState(ctx, group)
	case !group.hasPendingStart():
		return nil
	}
	record := group.record
	record.Start = store.Earliest
	_, err = c.putGroup(ctx, group.Topic, group.Name, group, record, group.Config)
	return ignoreChanged(err)
}

// ignoreStale discards store.ErrStale, for an operation whose topic or group may have been deleted or replaced.
func ignoreStale(err error) error {
	if errors.Is(err, store.ErrStale) {
		return nil
	}
	return err
}
