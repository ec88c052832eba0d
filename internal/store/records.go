package store

import (
	"context"
	"errors"

	"github.com/leatmq/leat/internal/base/apierror"
)

var (
	getRecordFunction        = newFunction("get_record", readOnly)
	putRecordFunction        = newFunction("put_record", idempotent|durable)
	listRecordsFunction      = newFunction("list_records", readOnly)
	listSourceTopicsFunction = newFunction("list_source_topics", readOnly)
)

// The reasons for which PutRecord writes nothing.
var (
	ErrChanged = errors.New("the record has changed")
	ErrTooMany = errors.New("there are too many records")
)

// GroupRecordName returns the name of a group's record. A topic's record has the topic's name.
func GroupRecordName(topic, group string) string { return topic + "|" + group }

// RecordLookup is the result of GetRecord.
type RecordLookup struct {
	// Text is empty if there is no record.
	Text string
	// Deleted reports that the earlier record was deleted within the last hour, and so was not lost.
	Deleted bool
	// NextUID is greater than the uid of any earlier record.
	NextUID int64
}

// GetRecord reads a record, and reports whether the one with earlierUID was deleted.
func (s *Store) GetRecord(ctx context.Context, name string, earlierUID int64) (RecordLookup, error) {
	r, err := s.call(ctx, &s.catalog, getRecordFunction, name, earlierUID)
	if err != nil {
		return RecordLookup{}, err
	}
	return RecordLookup{Text: r.readText(), Deleted: r.readBool(), NextUID: r.readNumber()}, r.getError()
}

// RecordUpdate replaces the text of a record. An empty text means no record.
type RecordUpdate struct {
	Name, Old, New string
	UID, TopicUID  int64
	Deleting       bool
	// MaxCount limits the topics, or the groups of the topic.
	MaxCount int
	// OldList, List and Stream are the external Redis keys that a topic uses exclusively.
	OldList, List, Stream string
}

// PutRecord applies an update if the record still has its old text.
func (s *Store) PutRecord(ctx context.Context, u RecordUpdate) error {
	r, err := s.call(ctx, &s.catalog, putRecordFunction,
		u.Name, u.Old, u.New, u.UID, u.Deleting, u.TopicUID, u.MaxCount, u.OldList, u.List, u.Stream)
	if err != nil {
		return err
	}
	switch r.readText() {
	case "changed":
		return ErrChanged
	case "too many":
		return ErrTooMany
	case "taken":
		return apierror.InvalidKey.Errorf(
			"key %q already belongs to topic %q: a stream_key or source_list can serve only one topic",
			r.readText(), r.readText())
	}
	return r.getError()
}

// ListTopicRecords returns up to maxCount topic names that start with prefix and sort after after, with their records.
func (s *Store) ListTopicRecords(
	ctx context.Context, prefix, after string, maxCount int,
) (names, texts []string, err error) {
	return s.listRecords(ctx, "topics", prefix, after, maxCount)
}

// ListGroupRecords is ListTopicRecords for the groups of a topic. It returns the names of the records.
func (s *Store) ListGroupRecords(
	ctx context.Context, topic, after string, maxCount int,
) (names, texts []string, err error) {
	return s.listRecords(ctx, "groups", GroupRecordName(topic, ""), GroupRecordName(topic, after), maxCount)
}

func (s *Store) listRecords(
	ctx context.Context, index, prefix, after string, maxCount int,
) (names, texts []string, err error) {
	from := "(" + after
	if after < prefix {
		from = "[" + prefix
	}
	r, err := s.call(ctx, &s.catalog, listRecordsFunction, index, from, "("+prefix+"\xff", maxCount)
	if err != nil {
		return nil, nil, err
	}
	return r.readTexts(), r.readTexts(), r.getError()
}

// ListSourceTopics returns the topics that have a source list.
func (s *Store) ListSourceTopics(ctx context.Context) ([]string, error) {
	r, err := s.call(ctx, &s.catalog, listSourceTopicsFunction)
	if err != nil {
		return nil, err
	}
	return r.readTexts(), r.getError()
}
