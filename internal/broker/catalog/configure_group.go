package catalog

import (
	"cmp"
	"context"
	"errors"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/store"
)

// ConfigureGroup creates the group and its topic if they are missing, and applies the fields that are set in change.
// start is the position of a group that the call creates.
func (c *Catalog) ConfigureGroup(
	ctx context.Context, topicName, name string, change *leatv1.GroupConfig, start store.Start,
) error {
	if filter := newFilter(change.GetFilter()); filter != nil {
		if _, err := filter.getProgram(); err != nil {
			return err
		}
	}
	for {
		err := c.WithTopic(ctx, topicName, MustExist, func(topic *Topic) error {
			return c.configureGroup(ctx, topic, name, change, start)
		})
		if !IsNotFound(err) {
			return err
		}
		if _, err := c.ConfigureTopic(ctx, topicName, nil); err != nil {
			return err
		}
	}
}

func (c *Catalog) configureGroup(
	ctx context.Context, topic *Topic, name string, change *leatv1.GroupConfig, start store.Start,
) error {
	defer c.groups.invalidate(store.GroupRecordName(topic.Name, name))
	for {
		group, lookup, err := c.readGroup(ctx, topic, name, nil)
		switch {
		case err != nil:
		case group == nil:
			record := catalogRecord{UID: lookup.NextUID, Start: start}
			err = c.createGroup(ctx, topic, name, record, ChangeGroup(DefaultGroup(), change))
		case !group.isLive():
			err = c.finishGroupDeletion(ctx, group)
		case group.hasPendingStart():
			err = c.initGroupPosition(ctx, group)
		default:
			record := group.record.withoutUnknownValues(change)
			_, err = c.putGroup(ctx, topic, name, group, record, ChangeGroup(group.Config, change))
			if err == nil {
				return nil
			}
		}
		if ignoreChanged(err) != nil {
			return err
		}
	}
}

// createGroup writes a new record and initializes the group's position. It also returns nil if another caller
// created the group first, so the caller must read the record afterwards.
func (c *Catalog) createGroup(
	ctx context.Context, topic *Topic, name string, record catalogRecord, config *leatv1.GroupConfig,
) error {
	group, err := c.putGroup(ctx, topic, name, nil, record, config)
	if err == nil {
		return c.initGroupPosition(ctx, group)
	}
	if !errors.Is(err, store.ErrChanged) {
		return err
	}
	// ErrChanged also means that the topic no longer exists.
	current, _, err := c.readTopic(ctx, topic.Name, topic)
	if err == nil && (!current.isLive() || !current.HasSameUID(topic)) {
		return store.ErrStale
	}
	return err
}

// putGroup writes record with config if the stored record is still that of expected, or absent if expected is nil.
// Otherwise it returns store.ErrChanged.
func (c *Catalog) putGroup(
	ctx context.Context, topic *Topic, name string, expected *Group, record catalogRecord, config *leatv1.GroupConfig,
) (*Group, error) {
	text, err := record.encode(config)
	if err != nil {
		return nil, err
	}
	err = c.store.PutRecord(ctx, store.RecordUpdate{
		Name:     store.GroupRecordName(topic.Name, name),
		Old:      cmp.Or(expected, &Group{}).storedText,
		New:      text,
		UID:      record.UID,
		TopicUID: topic.record.UID,
		Deleting: record.Deleting,
		MaxCount: c.options.MaxGroups,
	})
	if errors.Is(err, store.ErrTooMany) {
		return nil, apierror.TooMany.Errorf(
			"cannot create group %q: topic %q is at the limit of %d groups; delete a group, or raise --max-groups",
			name, topic.Name, c.options.MaxGroups)
	}
	if err != nil {
		return nil, err
	}
	return decodeGroup(topic, name, text)
}
