package driver

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const (
	// pageSize is the number of messages that an operation lists, pulls or settles.
	pageSize = 100
	// rejectBatchSize is the number of messages per Pull in rejectAllMessages.
	rejectBatchSize = 5000
)

// operationState is the state that leat's operations share.
type operationState struct {
	*leatStub
	topic           string
	deadLetterGroup string   // has rejected every message
	backlogGroup    string   // is created with the whole topic as its backlog
	tokens, ids     []string // of the messages most recently pulled or scheduled
}

// listOperations returns an operation for each RPC and command that no other workload measures.
func (s *leatStub) listOperations() []Operation {
	admin, broker := s.admin, s.publisher
	topic := formatTopicName(0)
	deadLetterGroup, backlogGroup := formatGroupName(0), formatGroupName(1)
	o := &operationState{leatStub: s, topic: topic, deadLetterGroup: deadLetterGroup, backlogGroup: backlogGroup}
	return []Operation{
		newRPCOperation("GetStatus", admin.GetStatus, &leatv1.GetStatusRequest{}),
		newRPCOperation("ListTopics", admin.ListTopics, &leatv1.ListTopicsRequest{}),
		newRPCOperation("GetTopic", admin.GetTopic, &leatv1.GetTopicRequest{Topic: topic}),
		newRPCOperation("ConfigureTopic", admin.ConfigureTopic,
			&leatv1.ConfigureTopicRequest{Topic: topic, Config: &leatv1.TopicConfig{MaxBytes: new(int64(2 << 30))}}),
		newRPCOperation("ConfigureGroup", admin.ConfigureGroup,
			&leatv1.ConfigureGroupRequest{Topic: topic, Group: backlogGroup}),
		newRPCOperation("ListGroups", admin.ListGroups, &leatv1.ListGroupsRequest{Topic: topic}),
		newRPCOperation("GetGroup", admin.GetGroup, &leatv1.GetGroupRequest{Topic: topic, Group: deadLetterGroup}),
		newRPCOperation("ListMessages", admin.ListMessages,
			&leatv1.ListMessagesRequest{Topic: topic, NewestFirst: true, PageSize: pageSize}),
		{Name: "Pull", Run: func(ctx context.Context) error { return o.pullMessages(ctx, backlogGroup, pageSize) }},
		newRPCOperation("ListUnsettled", admin.ListUnsettled,
			&leatv1.ListUnsettledRequest{Topic: topic, Group: backlogGroup, PageSize: pageSize}),
		{Name: "GetMessage", Run: func(ctx context.Context) error {
			return discardResult(admin.GetMessage(ctx, &leatv1.GetMessageRequest{Topic: topic, Id: o.ids[0]}))
		}},
		{Name: "Extend", Run: func(ctx context.Context) error {
			request := &leatv1.ExtendRequest{Topic: topic, Group: backlogGroup, AckTokens: o.tokens}
			return discardResult(broker.Extend(ctx, request))
		}},
		{Name: "Nack", Run: func(ctx context.Context) error {
			request := &leatv1.NackRequest{Topic: topic, Group: backlogGroup, AckTokens: o.tokens}
			return discardResult(broker.Nack(ctx, request))
		}},
		{Name: "Cancel", Prepare: o.scheduleMessages, Run: func(ctx context.Context) error {
			response, err := broker.Cancel(ctx, &leatv1.CancelRequest{Topic: topic, Ids: o.ids})
			return checkCount(pageSize, int64(len(response.GetCancelledIds())), err)
		}},
		newRPCOperation("SeekGroup", admin.SeekGroup,
			&leatv1.SeekGroupRequest{Topic: topic, Group: backlogGroup, Start: leatv1.Start_START_EARLIEST}),
		newRPCOperation("ListDeadLetters", admin.ListDeadLetters,
			&leatv1.ListDeadLettersRequest{Topic: topic, Group: deadLetterGroup, PageSize: pageSize}),
		o.newCommandOperation("status"),
		o.newCommandOperation("topic list"),
		o.newCommandOperation("topic get", topic),
		o.newCommandOperation("topic configure", topic, "--dedup-window=1m"),
		o.newCommandOperation("group list", topic),
		o.newCommandOperation("group get", topic, deadLetterGroup),
		o.newCommandOperation("group configure", topic, backlogGroup, "--max-attempts=5"),
		o.newCommandOperation("group unsettled", topic, backlogGroup),
		o.newCommandOperation("group seek", topic, backlogGroup, "earliest", "--yes"),
		o.newCommandOperation("message list", topic, "--limit=100"),
		o.newCommandOperation("dead list", topic, deadLetterGroup, "--limit=100"),
		o.newCommandOperation("tail", topic, "--max-messages=100"),
		{Name: "RedriveDeadLetters", Run: func(ctx context.Context) error {
			request := &leatv1.RedriveDeadLettersRequest{Topic: topic, Group: deadLetterGroup, All: true}
			response, err := admin.RedriveDeadLetters(ctx, request)
			return checkCount(o.publishedCount.Load(), response.GetCount(), err)
		}},
		{Name: "DeleteDeadLetters", Prepare: o.rejectAllMessages, Run: func(ctx context.Context) error {
			request := &leatv1.DeleteDeadLettersRequest{Topic: topic, Group: deadLetterGroup, All: true}
			response, err := admin.DeleteDeadLetters(ctx, request)
			return checkCount(o.publishedCount.Load(), response.GetCount(), err)
		}},
		newRPCOperation("DeleteGroup", admin.DeleteGroup,
			&leatv1.DeleteGroupRequest{Topic: topic, Group: deadLetterGroup}),
		newRPCOperation("PurgeTopic", admin.PurgeTopic, &leatv1.PurgeTopicRequest{Topic: topic}),
		{Name: "DeleteTopic", RefillTopic: true, Run: func(ctx context.Context) error {
			return discardResult(admin.DeleteTopic(ctx, &leatv1.DeleteTopicRequest{Topic: topic}))
		}},
	}
}

func newRPCOperation[Request, Response, Option any](
	name string, rpc func(context.Context, Request, ...Option) (Response, error), request Request,
) Operation {
	return Operation{Name: name, Run: func(ctx context.Context) error { return discardResult(rpc(ctx, request)) }}
}

func (o *operationState) newCommandOperation(subcommand string, args ...string) Operation {
	name := "leat " + subcommand
	return Operation{Name: name, Run: func(ctx context.Context) error {
		cmd := newCommand(ctx, o.env, strings.Fields(name), args...)
		return wrapCommandError(cmd, cmd.Run())
	}}
}

// checkCount returns err if it is not nil, and otherwise an error if actual differs from expected.
func checkCount(expected, actual int64, err error) error {
	if err == nil && actual != expected {
		return fmt.Errorf("message count must be %d, got %d", expected, actual)
	}
	return err
}

func (o *operationState) pullMessages(ctx context.Context, group string, maxMessages int32) error {
	response, err := o.publisher.Pull(ctx, &leatv1.PullRequest{Topic: o.topic, Group: group, MaxMessages: maxMessages})
	o.tokens, o.ids = nil, nil
	for _, delivery := range response.GetDeliveries() {
		o.tokens = append(o.tokens, delivery.GetAckToken())
		o.ids = append(o.ids, delivery.GetId())
	}
	if err == nil && len(o.ids) == 0 {
		return fmt.Errorf("group %s has no message to pull", group)
	}
	return err
}

func (o *operationState) scheduleMessages(ctx context.Context) error {
	request := &leatv1.PublishRequest{Topic: o.topic}
	for range pageSize {
		request.Messages = append(request.Messages, &leatv1.Message{Text: "later", Delay: durationpb.New(time.Hour)})
	}
	response, err := o.publisher.Publish(ctx, request)
	o.ids = nil
	for _, result := range response.GetResults() {
		o.ids = append(o.ids, result.GetId())
	}
	return err
}

// rejectAllMessages turns the redriven messages into dead letters again.
func (o *operationState) rejectAllMessages(ctx context.Context) error {
	for remaining := o.publishedCount.Load(); remaining > 0; remaining -= int64(len(o.tokens)) {
		if err := o.pullMessages(ctx, o.deadLetterGroup, rejectBatchSize); err != nil {
			return err
		}
		_, err := o.publisher.Nack(ctx, &leatv1.NackRequest{
			Topic: o.topic, Group: o.deadLetterGroup, AckTokens: o.tokens, Action: leatv1.NackAction_NACK_ACTION_REJECT,
		})
		if err != nil {
			return err
		}
	}
	return nil
}
