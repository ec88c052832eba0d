package catalog

import (
	"context"
	"errors"

	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/store"
)

// A deletion spans several slots, so it has three steps: mark the record as Deleting, drop the state of each
// partition, and remove the record. The last two are idempotent, and any broker can finish them.

// DeleteTopic deletes a topic and its groups.
func (c *Catalog) DeleteTopic(ctx context.Context, name string) error {
	defer c.topics.invalidate(name)
	for {
		topic, _, err := c.readTopic(ctx, name, nil)
		if err != nil {
			return err
		}
		if topic == nil {
			return newTopicNotFoundError(name)
		}
		if topic.isLive() {
			topic, err = c.markTopicDeleting(ctx, topic)
		}
		if err == nil {
			return c.finishTopicDeletion(ctx, topic)
		}
		if !errors.Is(err, store.ErrChanged) {
			return err
		}
	}
}

func (c *Catalog) markTopicDeleting(ctx context.Context, topic *Topic) (*Topic, error) {
	record := topic.record
	record.Deleting = true
	return c.putTopic(ctx, topic.Name, topic, record, topic.Config)
}

func (c *Catalog) finishTopicDeletion(ctx context.Context, topic *Topic) error {
	if err := c.dropPartitions(ctx, topic); err != nil {
		return err
	}
	return ignoreChanged(c.store.PutRecord(ctx, store.RecordUpdate{
		Name:    topic.Name,
		Old:     topic.storedText,
		OldList: topic.Config.GetSourceList(),
		Stream:  topic.Config.GetStreamKey(),
	}))
}

func (c *Catalog) dropPartitions(ctx context.Context, topic *Topic) error {
	return parallel.ForEach(topic.Partitions, func(partition *store.Partition) error {
		return c.store.DropPartition(ctx, partition)
	})
}

// DeleteGroup deletes a group and its dead letters.
func (c *Catalog) DeleteGroup(ctx context.Context, topic *Topic, name string) error {
	defer c.groups.invalidate(store.GroupRecordName(topic.Name, name))
	for {
		group, _, err := c.readGroup(ctx, topic, name, nil)
		if err != nil {
			return err
		}
		if group == nil {
			return newGroupNotFoundError(topic, name)
		}
		if group.isLive() {
			group, err = c.markGroupDeleting(ctx, group)
		}
		if err == nil {
			return c.finishGroupDeletion(ctx, group)
		}
		if !errors.Is(err, store.ErrChanged) {
			return err
		}
	}
}

func (c *Catalog) markGroupDeleting(ctx context.Context, group *Group) (*Group, error) {
	record := group.record
	record.Deleting = true
	return c.putGroup(ctx, group.Topic, group.Name, group, record, group.Config)
}

func (c *Catalog) finishGroupDeletion(ctx context.Context, group *Group) error {
	if err := c.dropGroupState(ctx, group); err != nil {
		return err
	}
	return ignoreChanged(c.store.PutRecord(ctx, store.RecordUpdate{Name: group.getRecordName(), Old: group.storedText}))
}

func (c *Catalog) dropGroupState(ctx context.Context, group *Group) error {
	return parallel.ForEach(group.Partitions, func(partition *store.Group) error {
		return c.store.DropGroup(ctx, partition)
	})
}
