package service

import (
	"context"
	"errors"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/frame"
	"github.com/leatmq/leat/internal/service/validation"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/store/entry"
)

var listMessagesOperation = &operation[*leatv1.ListMessagesRequest, *leatv1.ListMessagesResponse]{
	method:    methods["ListMessages"],
	authorize: requireSubscribe[*leatv1.ListMessagesRequest],
	validate:  validation.CheckListMessages,
	execute:   (*Session).executeListMessages,
}

// ListMessages reads a page of a topic's log.
func (s *Session) ListMessages(
	ctx context.Context, request *leatv1.ListMessagesRequest,
) (*leatv1.ListMessagesResponse, error) {
	return s.run(ctx, listMessagesOperation, request)
}

func (s *Session) executeListMessages(
	ctx context.Context, request *leatv1.ListMessagesRequest,
) (*leatv1.ListMessagesResponse, error) {
	pageSize, err := validation.PageSize(request.GetPageSize())
	if err != nil {
		return nil, err
	}
	return s.service.broker.LogReader.List(ctx, request, pageSize)
}

var getMessageOperation = &operation[*leatv1.GetMessageRequest, *leatv1.GetMessageResponse]{
	method:    methods["GetMessage"],
	authorize: requireSubscribe[*leatv1.GetMessageRequest],
	validate:  validation.CheckTopicRequest[*leatv1.GetMessageRequest],
	execute:   (*Session).executeGetMessage,
}

// GetMessage returns a message and its status in each group.
func (s *Session) GetMessage(
	ctx context.Context, request *leatv1.GetMessageRequest,
) (*leatv1.GetMessageResponse, error) {
	return s.run(ctx, getMessageOperation, request)
}

func (s *Session) executeGetMessage(
	ctx context.Context, request *leatv1.GetMessageRequest,
) (*leatv1.GetMessageResponse, error) {
	id, err := ident.ParseID("id", request.GetId())
	if err != nil {
		return nil, err
	}
	var response *leatv1.GetMessageResponse
	err = s.service.withTopic(ctx, request.GetTopic(), func(topic *catalog.Topic) (err error) {
		response, err = s.service.describeMessage(ctx, topic, id, request.GetAsText())
		return err
	})
	return response, err
}

// messageLookup is the result of searching a partition's log and delayed messages for an id.
type messageLookup struct {
	// message is nil if the partition does not have it. A group may still have a retry copy or a dead letter.
	message *entry.Message
	// position is nil unless the message is in the log.
	position *ident.Position
}

func (l messageLookup) isScheduled() bool { return l.message != nil && l.position == nil }

func (s *Service) describeMessage(
	ctx context.Context, topic *catalog.Topic, id ident.ID, asText bool,
) (*leatv1.GetMessageResponse, error) {
	errNotFound := apierror.MessageNotFound.Errorf(
		"message %s does not exist in topic %q: it was never stored there, or has been removed", id, topic.Name)
	if int(id.Partition) >= len(topic.Partitions) {
		return nil, errNotFound
	}
	lookup, err := s.findMessage(ctx, topic.Partitions[id.Partition], id)
	if err != nil {
		return nil, err
	}
	statuses, err := s.listMessageStatuses(ctx, topic, id, lookup)
	if err != nil {
		return nil, err
	}
	response := new(leatv1.GetMessageResponse)
	if lookup.isScheduled() {
		response.DueTime = entry.ToTimestamp(lookup.message.Due)
	}
	message := lookup.message
	reasonBytes := 0
	for _, status := range statuses {
		if message == nil && status.Copy != "" {
			decoded, _ := entry.DecodeCopy(status.Copy) // a corrupt copy is returned as its own bytes
			message = &decoded
		}
		reasonBytes += len(status.GetLastReason())
		if reasonBytes > limits.FrameBytes {
			status.LastReason = ""
		}
		response.Groups = append(response.Groups, status.Standing)
	}
	if message == nil {
		return nil, errNotFound
	}
	response.Message = frame.New(0, asText, 1).Add(*message)
	return response, nil
}

func (s *Service) findMessage(ctx context.Context, partition *store.Partition, id ident.ID) (messageLookup, error) {
	position := id.Position
	if id.Delayed {
		scheduledMessage, entryID, err := s.broker.Store.FindDelayed(ctx, partition, id)
		if scheduledMessage != nil {
			s.broker.Promoter.ScheduleAt(partition, time.UnixMilli(scheduledMessage.Due))
		}
		if entryID == nil {
			return messageLookup{message: scheduledMessage}, err
		}
		position.Entry = *entryID
	}
	cursor := ident.LogCursor{Entry: position.Entry}
	page, err := s.broker.Store.ReadLog(ctx, partition, position.Priority, cursor, false, 1)
	if err != nil || len(page.Entries) == 0 || page.Entries[0].ID != position.Entry {
		return messageLookup{}, err
	}
	logEntry := page.Entries[0]
	for i := range logEntry.Records {
		position.Index = uint8(i)
		if message := logEntry.Message(position); message.ID == id {
			return messageLookup{message: &message, position: &position}, nil
		}
	}
	return messageLookup{}, nil
}

// listMessageStatuses returns the message's status in every group of topic.
func (s *Service) listMessageStatuses(
	ctx context.Context, topic *catalog.Topic, id ident.ID, lookup messageLookup,
) ([]*store.MessageStatus, error) {
	var statuses []*store.MessageStatus
	for afterName := ""; ; {
		groups, lastName, err := s.broker.Catalog.ListGroups(ctx, topic, afterName, limits.MaxPageSize)
		if err != nil {
			return nil, err
		}
		page, err := describeAll(groups, func(group *catalog.Group) (*store.MessageStatus, error) {
			return s.getMessageStatus(ctx, group, id, lookup)
		})
		statuses = append(statuses, page...)
		if err != nil || lastName == "" {
			return statuses, err
		}
		afterName = lastName
	}
}

func (s *Service) getMessageStatus(
	ctx context.Context, group *catalog.Group, id ident.ID, lookup messageLookup,
) (*store.MessageStatus, error) {
	if lookup.isScheduled() {
		return &store.MessageStatus{Standing: &leatv1.Standing{
			Group:   group.Name,
			State:   leatv1.MessageState_MESSAGE_STATE_SCHEDULED,
			DueTime: entry.ToTimestamp(lookup.message.Due),
		}}, nil
	}
	status, err := s.broker.Store.GetMessageStatus(ctx, group.Partitions[id.Partition], id, lookup.position)
	if errors.Is(err, store.ErrStale) {
		return nil, apierror.GroupNotFound
	}
	return &status, err
}
