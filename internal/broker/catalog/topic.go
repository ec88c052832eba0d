package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/store"
)

// Topic is an immutable snapshot of a topic's record.
type Topic struct {
	Name       string
	Config     *leatv1.TopicConfig
	Partitions []*store.Partition

	record catalogRecord
	// storedText is the record as Redis has it, the expected value of a compare-and-set.
	storedText string
}

// HasSameUID reports whether t and other are snapshots of the same incarnation of a topic.
func (t *Topic) HasSameUID(other *Topic) bool { return t.record.UID == other.record.UID }

// isLive reports whether t, which may be nil, exists and is not being deleted.
func (t *Topic) isLive() bool { return t != nil && !t.record.Deleting }

func (c *Catalog) decodeTopic(name, text string) (*Topic, error) {
	config := new(leatv1.TopicConfig)
	record, err := decodeRecord(name, text, config)
	if err != nil {
		return nil, err
	}
	if len(record.Tags) == 0 || len(record.Tags) != int(config.GetPartitions()) {
		cause := fmt.Errorf("got %d hash tags for %d partitions", len(record.Tags), config.GetPartitions())
		return nil, newInvalidRecordError(name, cause)
	}
	// Unlike other settings, the layout has no safe fallback: this broker would misread and corrupt the log.
	if layout := config.GetLayout(); layout != leatv1.Layout_LAYOUT_PACKED && layout != leatv1.Layout_LAYOUT_PLAIN {
		return nil, apierror.NewerFormat.Errorf(
			"topic %q has a layout that this broker does not support: upgrade leat", name)
	}
	topic := &Topic{Name: strings.Clone(name), Config: config, record: record, storedText: text}
	partitionConfig := newPartitionConfig(config)
	for index, tag := range record.Tags {
		partition := c.store.NewPartition(topic.Name, record.UID, index, tag, partitionConfig)
		topic.Partitions = append(topic.Partitions, partition)
	}
	return topic, nil
}

func newTopicNotFoundError(name string) error {
	return apierror.TopicNotFound.Errorf(
		"topic %q does not exist: check the name, or create it with ConfigureTopic", name)
}

// readTopic reads a topic's record from Redis. It returns nil if there is none, and previous, which may be nil, if
// the record is unchanged. The lookup's Deleted field refers to previous.
func (c *Catalog) readTopic(ctx context.Context, name string, previous *Topic) (*Topic, store.RecordLookup, error) {
	lookup, err := c.store.GetRecord(ctx, name, cmp.Or(previous, &Topic{}).record.UID)
	if err != nil || lookup.Text == "" {
		return nil, lookup, err
	}
	if previous != nil && previous.storedText == lookup.Text {
		return previous, lookup, nil
	}
	topic, err := c.decodeTopic(name, lookup.Text)
	return topic, lookup, err
}

// GetTopic returns a topic, from the cache if possible.
func (c *Catalog) GetTopic(ctx context.Context, name string, mode LookupMode) (*Topic, error) {
	return c.topics.getOrLoad(ctx, name, (*Topic).isLive, func(previous *Topic) (*Topic, error) {
		return c.loadTopic(ctx, name, previous, mode)
	})
}

func (c *Catalog) loadTopic(ctx context.Context, name string, previous *Topic, mode LookupMode) (*Topic, error) {
	for {
		topic, lookup, err := c.readTopic(ctx, name, previous)
		if err != nil || topic.isLive() {
			return topic, err
		}
		isLost := previous != nil && !lookup.Deleted
		switch {
		case mode == MustExist, !isLost && !c.options.AutoCreate:
			return nil, newTopicNotFoundError(name)
		case topic != nil:
			// The name cannot be reused until its deletion is complete.
			if err := c.finishTopicDeletion(ctx, topic); err != nil {
				return nil, err
			}
			continue
		case isLost:
			topic, err = c.insertTopic(ctx, name, previous.record, previous.Config)
		default:
			topic, err = c.createTopic(ctx, name, lookup.NextUID, nil)
		}
		if !errors.Is(err, store.ErrChanged) {
			return topic, err
		}
	}
}

// WithTopic calls operation with the topic. While operation returns store.ErrStale, it repairs the topic and retries.
func (c *Catalog) WithTopic(ctx context.Context, name string, mode LookupMode, operation func(*Topic) error) error {
	for {
		topic, err := c.GetTopic(ctx, name, mode)
		if err != nil {
			return err
		}
		if err := operation(topic); !errors.Is(err, store.ErrStale) {
			return err
		}
		if err := c.RepairTopic(ctx, topic); err != nil {
			return err
		}
	}
}

// IsTopicDeleted reports whether topic was deleted within the last hour, as opposed to existing or being lost.
func (c *Catalog) IsTopicDeleted(ctx context.Context, topic *Topic) (bool, error) {
	lookup, err := c.store.GetRecord(ctx, topic.Name, topic.record.UID)
	return lookup.Deleted, err
}
