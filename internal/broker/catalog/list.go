package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/leatmq/leat/internal/store"
)

// ListTopics returns up to limit topics, sorted by name, whose names start with prefix and sort after the name after.
// next is the value of after for the next page, or empty on the last page. Records that are being deleted or cannot
// be decoded are omitted, so any page may be short.
func (c *Catalog) ListTopics(
	ctx context.Context, prefix, after string, limit int,
) (topics []*Topic, next string, err error) {
	topics, next, err = c.readTopicPage(ctx, prefix, after, limit)
	return slices.DeleteFunc(topics, func(topic *Topic) bool { return !topic.isLive() }), next, err
}

// ListGroups returns a page of the groups of topic, as ListTopics does for topics.
func (c *Catalog) ListGroups(
	ctx context.Context, topic *Topic, after string, limit int,
) (groups []*Group, next string, err error) {
	groups, next, err = c.readGroupPage(ctx, topic, after, limit)
	return slices.DeleteFunc(groups, func(group *Group) bool { return !group.isLive() }), next, err
}

// readTopicPage is ListTopics including the topics that are being deleted.
func (c *Catalog) readTopicPage(
	ctx context.Context, prefix, after string, limit int,
) (topics []*Topic, next string, err error) {
	names, texts, err := c.store.ListTopicRecords(ctx, prefix, after, limit+1)
	if err != nil {
		return nil, "", err
	}
	names, next = truncatePage(names, limit)
	for i, name := range names {
		topic, err := c.decodeTopic(name, texts[i])
		if err != nil {
			c.logInvalidRecord(ctx, name, err)
			continue
		}
		topics = append(topics, topic)
	}
	return topics, next, nil
}

// readGroupPage is ListGroups including the groups that are being deleted.
func (c *Catalog) readGroupPage(
	ctx context.Context, topic *Topic, after string, limit int,
) (groups []*Group, next string, err error) {
	recordNames, texts, err := c.store.ListGroupRecords(ctx, topic.Name, after, limit+1)
	if err != nil {
		return nil, "", err
	}
	recordPrefix := store.GroupRecordName(topic.Name, "")
	recordNames, next = truncatePage(recordNames, limit)
	for i, recordName := range recordNames {
		group, err := decodeGroup(topic, strings.TrimPrefix(recordName, recordPrefix), texts[i])
		if err != nil {
			c.logInvalidRecord(ctx, recordName, err)
			continue
		}
		groups = append(groups, group)
	}
	return groups, strings.TrimPrefix(next, recordPrefix), nil
}

// truncatePage returns the first limit names, and the last of them if more names follow.
func truncatePage(names []string, limit int) (page []string, next string) {
	if len(names) > limit {
		return names[:limit], names[limit-1]
	}
	return names, ""
}
