package catalog

import (
	"cmp"
	"context"
	"errors"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store"
)

// ConfigureTopic creates the topic if it is missing, and applies the fields that are set in change.
func (c *Catalog) ConfigureTopic(ctx context.Context, name string, change *leatv1.TopicConfig) (*Topic, error) {
	for {
		topic, lookup, err := c.readTopic(ctx, name, nil)
		switch {
		case err != nil:
			return nil, err
		case topic == nil:
			_, err = c.createTopic(ctx, name, lookup.NextUID, change)
		case topic.isLive():
			err = c.updateTopic(ctx, topic, change)
		default:
			// The name cannot be reused until its deletion is complete.
			if err := c.finishTopicDeletion(ctx, topic); err != nil {
				return nil, err
			}
			continue
		}
		if errors.Is(err, store.ErrChanged) {
			continue
		}
		c.topics.invalidate(name)
		if err != nil {
			return nil, err
		}
		return c.GetTopic(ctx, name, MustExist)
	}
}

func (c *Catalog) createTopic(ctx context.Context, name string, uid int64, change *leatv1.TopicConfig) (*Topic, error) {
	primaryCount, err := c.store.CountPrimaries(ctx)
	if err != nil {
		return nil, err
	}
	config, err := NewTopic(change, primaryCount)
	if err != nil {
		return nil, err
	}
	colocatedKey := config.GetStreamKey()
	if primaryCount > 0 {
		colocatedKey = cmp.Or(colocatedKey, config.GetSourceList())
	}
	tags, err := c.store.ChooseTags(ctx, name, int(config.GetPartitions()), colocatedKey)
	if err != nil {
		return nil, err
	}
	if err := c.checkExternalKeys(ctx, config, tags[0]); err != nil {
		return nil, err
	}
	return c.insertTopic(ctx, name, catalogRecord{UID: uid, Tags: tags}, config)
}

// insertTopic writes a record that must not exist yet, opens its partitions, and creates a group for each consumer
// group of its external stream.
func (c *Catalog) insertTopic(
	ctx context.Context, name string, record catalogRecord, config *leatv1.TopicConfig,
) (*Topic, error) {
	topic, err := c.putTopic(ctx, name, nil, record, config)
	if err != nil {
		return nil, err
	}
	externalGroups, err := c.openPartitions(ctx, topic)
	if err != nil {
		return nil, err
	}
	for _, group := range externalGroups {
		if ident.CheckName("group", group) != nil {
			continue
		}
		if err := c.configureGroup(ctx, topic, group, nil, store.Earliest); err != nil {
			return nil, err
		}
	}
	return topic, nil
}

func (c *Catalog) updateTopic(ctx context.Context, topic *Topic, change *leatv1.TopicConfig) error {
	config, err := ChangeTopic(topic.Config, change)
	if err != nil {
		return err
	}
	if err := c.checkExternalKeys(ctx, config, topic.record.Tags[0]); err != nil {
		return err
	}
	record := topic.record.withoutUnknownValues(change)
	if config.GetSourceList() == "" {
		// Removing source_list also removes source_list_push, whatever its value.
		record = record.withoutUnknownValues(&leatv1.TopicConfig{SourceListPush: new(leatv1.ListPush)})
	}
	_, err = c.putTopic(ctx, topic.Name, topic, record, config)
	return err
}

// checkExternalKeys validates stream_key and source_list for a topic whose first partition has the hash tag tag.
func (c *Catalog) checkExternalKeys(ctx context.Context, config *leatv1.TopicConfig, tag string) error {
	streamKey, sourceList := config.GetStreamKey(), config.GetSourceList()
	if err := c.checkExternalKey(ctx, "stream_key", streamKey, "stream", tag); err != nil {
		return err
	}
	if err := c.checkExternalKey(ctx, "source_list", sourceList, "list", tag); err != nil {
		return err
	}
	if streamKey != "" && streamKey == sourceList {
		return apierror.InvalidKey.Errorf("stream_key and source_list must differ, got %q for both", streamKey)
	}
	return nil
}

func (c *Catalog) checkExternalKey(ctx context.Context, field, key, expectedType, tag string) error {
	if key == "" {
		return nil
	}
	if c.store.IsOwnKey(key) {
		return apierror.InvalidKey.Errorf("%s must not be one of leat's own keys, got %q", field, key)
	}
	if !c.store.InSameSlot(key, tag) {
		return apierror.InvalidKey.Errorf(
			"%s must be in the topic's Cluster slot, got %q: set it when you create the topic", field, key)
	}
	actualType, err := c.store.GetKeyType(ctx, key)
	if err != nil {
		return err
	}
	if actualType != expectedType && actualType != "none" {
		return apierror.InvalidKey.Errorf(
			"%s must name a Redis %s, got %q, which is a %s", field, expectedType, key, actualType)
	}
	return nil
}

// putTopic writes record with config if the stored record is still that of expected, or absent if expected is nil.
// Otherwise it returns store.ErrChanged.
func (c *Catalog) putTopic(
	ctx context.Context, name string, expected *Topic, record catalogRecord, config *leatv1.TopicConfig,
) (*Topic, error) {
	text, err := record.encode(config)
	if err != nil {
		return nil, err
	}
	expected = cmp.Or(expected, &Topic{})
	err = c.store.PutRecord(ctx, store.RecordUpdate{
		Name:     name,
		Old:      expected.storedText,
		New:      text,
		UID:      record.UID,
		Deleting: record.Deleting,
		MaxCount: c.options.MaxTopics,
		OldList:  expected.Config.GetSourceList(),
		List:     config.GetSourceList(),
		Stream:   config.GetStreamKey(),
	})
	if errors.Is(err, store.ErrTooMany) {
		return nil, apierror.TooMany.Errorf(
			"cannot create topic %q: the limit of %d topics is reached; delete a topic, or raise --max-topics",
			name, c.options.MaxTopics)
	}
	if err != nil {
		return nil, err
	}
	return c.decodeTopic(name, text)
}
