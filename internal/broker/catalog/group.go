package catalog

import (
	"cmp"
	"context"
	"errors"
	"strings"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store"
)

// Group is an immutable snapshot of a group's record and its topic.
type Group struct {
	Topic      *Topic
	Name       string
	Config     *leatv1.GroupConfig
	Partitions []*store.Group
	// Filter is nil if the group receives every message.
	Filter *Filter
	// Scope is the scope of the group's ack tokens.
	Scope ident.Scope

	record catalogRecord
	// storedText is the record as Redis has it, the expected value of a compare-and-set.
	storedText string
}

// HasSameUID reports whether g and other are snapshots of the same incarnation of a group.
func (g *Group) HasSameUID(other *Group) bool {
	return g.record.UID == other.record.UID && g.Topic.HasSameUID(other.Topic)
}

// isLive reports whether g, which may be nil, exists and is not being deleted.
func (g *Group) isLive() bool { return g != nil && !g.record.Deleting }

// hasPendingStart reports whether the group's creation has not yet applied its start position to every partition.
func (g *Group) hasPendingStart() bool { return g.record.Start != store.Earliest }

func (g *Group) getRecordName() string { return store.GroupRecordName(g.Topic.Name, g.Name) }

func decodeGroup(topic *Topic, name, text string) (*Group, error) {
	config := new(leatv1.GroupConfig)
	record, err := decodeRecord(store.GroupRecordName(topic.Name, name), text, config)
	if err != nil {
		return nil, err
	}
	group := &Group{
		Topic:      topic,
		Name:       strings.Clone(name),
		Config:     config,
		Filter:     newFilter(config.GetFilter()),
		Scope:      ident.NewScope(topic.Name, name),
		record:     record,
		storedText: text,
	}
	for _, partition := range topic.Partitions {
		group.Partitions = append(group.Partitions, partition.NewGroup(group.Name, record.UID, !config.GetIgnoreKeys()))
	}
	return group, nil
}

func newGroupNotFoundError(topic *Topic, name string) error {
	return apierror.GroupNotFound.Errorf(
		"group %q of topic %q does not exist: check the name, or create it with ConfigureGroup", name, topic.Name)
}

// IsNotFound reports whether err is TopicNotFound or GroupNotFound.
func IsNotFound(err error) bool {
	return errors.Is(err, apierror.TopicNotFound) || errors.Is(err, apierror.GroupNotFound)
}

// readGroup reads a group's record from Redis. It returns nil if there is none, and previous, which may be nil, if
// the record and topic are unchanged. The lookup's Deleted field refers to previous.
func (c *Catalog) readGroup(
	ctx context.Context, topic *Topic, name string, previous *Group,
) (*Group, store.RecordLookup, error) {
	recordName := store.GroupRecordName(topic.Name, name)
	lookup, err := c.store.GetRecord(ctx, recordName, cmp.Or(previous, &Group{}).record.UID)
	if err != nil || lookup.Text == "" {
		return nil, lookup, err
	}
	if previous != nil && previous.storedText == lookup.Text && previous.Topic == topic {
		return previous, lookup, nil
	}
	group, err := decodeGroup(topic, name, lookup.Text)
	return group, lookup, err
}

// GetGroup returns a group, from the cache if possible. start is the position of a group that the call creates.
// With CreateIfMissing, the returned group's start position has been applied to every partition.
func (c *Catalog) GetGroup(
	ctx context.Context, topicName, name string, mode LookupMode, start store.Start,
) (group *Group, err error) {
	err = c.WithTopic(ctx, topicName, mode, func(topic *Topic) error {
		isUsable := func(cached *Group) bool {
			return cached.Topic == topic && (mode == MustExist || !cached.hasPendingStart())
		}
		load := func(previous *Group) (*Group, error) { return c.loadGroup(ctx, topic, name, previous, mode, start) }
		group, err = c.groups.getOrLoad(ctx, store.GroupRecordName(topicName, name), isUsable, load)
		return err
	})
	return group, err
}

func (c *Catalog) loadGroup(
	ctx context.Context, topic *Topic, name string, previous *Group, mode LookupMode, start store.Start,
) (*Group, error) {
	for {
		group, lookup, err := c.readGroup(ctx, topic, name, previous)
		if err != nil {
			return nil, err
		}
		if group.isLive() && (mode == MustExist || !group.hasPendingStart()) {
			return group, nil
		}
		if mode == MustExist {
			return nil, newGroupNotFoundError(topic, name)
		}
		isLost, err := c.isGroupLost(ctx, topic, previous, lookup)
		switch {
		case err != nil:
		case group.isLive():
			// Another caller has begun this creation, and may have failed.
			err = c.initGroupPosition(ctx, group)
		case !isLost && !c.options.AutoCreate:
			err = newGroupNotFoundError(topic, name)
		case group != nil:
			// The name cannot be reused until its deletion is complete.
			err = c.finishGroupDeletion(ctx, group)
		case isLost:
			// A restored group must not skip what was published since its original start.
			record := previous.record
			record.Start = store.Earliest
			err = c.createGroup(ctx, topic, name, record, previous.Config)
		default:
			err = c.createGroup(ctx, topic, name, catalogRecord{UID: lookup.NextUID, Start: start}, DefaultGroup())
		}
		if err != nil {
			return nil, err
		}
	}
}

// isGroupLost reports whether previous, whose record is missing, was neither deleted itself nor with its topic.
func (c *Catalog) isGroupLost(
	ctx context.Context, topic *Topic, previous *Group, lookup store.RecordLookup,
) (bool, error) {
	if previous == nil || lookup.Deleted {
		return false, nil
	}
	if previous.Topic.HasSameUID(topic) {
		return true, nil
	}
	isTopicDeleted, err := c.IsTopicDeleted(ctx, previous.Topic)
	return !isTopicDeleted, err
}

// WithGroup calls operation with an existing group. While operation returns store.ErrStale, it repairs the group and
// retries.
func (c *Catalog) WithGroup(ctx context.Context, topicName, name string, operation func(*Group) error) error {
	for {
		group, err := c.GetGroup(ctx, topicName, name, MustExist, store.Earliest)
		if err != nil {
			return err
		}
		if err := operation(group); !errors.Is(err, store.ErrStale) {
			return err
		}
		if err := c.RepairGroup(ctx, group); err != nil {
			return err
		}
	}
}

// ReloadGroup returns the snapshot that a long-running consumer of group must use now: the same group with its
// current settings, or its replacement if Redis has lost it. It returns TopicNotFound or GroupNotFound if the topic
// or the group was deleted.
func (c *Catalog) ReloadGroup(ctx context.Context, group *Group) (*Group, error) {
	topicName := group.Topic.Name
	current, err := c.GetGroup(ctx, topicName, group.Name, MustExist, store.Earliest)
	if (err == nil && current.HasSameUID(group)) || (err != nil && !IsNotFound(err)) {
		return current, err
	}
	if isDeleted, err := c.IsTopicDeleted(ctx, group.Topic); err != nil || isDeleted {
		return nil, cmp.Or(err, apierror.TopicNotFound.Errorf("topic %q was deleted", topicName))
	}
	if lookup, err := c.store.GetRecord(ctx, group.getRecordName(), group.record.UID); err != nil || lookup.Deleted {
		return nil, cmp.Or(err, apierror.GroupNotFound.Errorf(
			"group %q of topic %q was deleted", group.Name, topicName))
	}
	return c.GetGroup(ctx, topicName, group.Name, CreateIfMissing, store.Earliest)
}
