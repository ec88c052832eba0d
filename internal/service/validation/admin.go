package validation

import (
	"cmp"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
)

// TopicRequest is a request that names a topic.
type TopicRequest interface{ GetTopic() string }

// GroupRequest is a request that names a group of a topic.
type GroupRequest interface {
	TopicRequest
	GetGroup() string
}

// DeadLetterSelection is a request that selects some or all dead letters of a group.
type DeadLetterSelection interface {
	GroupRequest
	GetIds() []string
	GetAll() bool
}

// CheckTopicRequest validates the topic name of req.
func CheckTopicRequest[Request TopicRequest](req Request) error {
	return ident.CheckName("topic", req.GetTopic())
}

// CheckGroupRequest validates the topic and group names of req.
func CheckGroupRequest[Request GroupRequest](req Request) error {
	return CheckGroupNames(req.GetTopic(), req.GetGroup())
}

// CheckConfigureTopic validates req independently of the topic's current settings.
func CheckConfigureTopic(req *leatv1.ConfigureTopicRequest) error {
	return cmp.Or(CheckTopicRequest(req), CheckTopicChange(req.GetConfig()))
}

// CheckConfigureGroup validates req independently of the group's current settings.
func CheckConfigureGroup(req *leatv1.ConfigureGroupRequest) error {
	return cmp.Or(CheckGroupRequest(req), CheckGroupChange(req.GetConfig()), CheckEnum("start", req.GetStart()))
}

// CheckSeekGroup validates req.
func CheckSeekGroup(req *leatv1.SeekGroupRequest) error {
	return cmp.Or(
		CheckEnum("start", req.GetStart()),
		CheckTime("start_time", req.GetStartTime()),
		checkExactlyOne("start", req.GetStart() != 0, "start_time", req.GetStartTime() != nil),
		CheckGroupRequest(req),
	)
}

// CheckListMessages validates req, except for its page_size and page_token.
func CheckListMessages(req *leatv1.ListMessagesRequest) error {
	return cmp.Or(CheckTopicRequest(req), CheckTime("start_time", req.GetStartTime()))
}

// CheckDeadLetterSelection validates req, except for the format of its ids.
func CheckDeadLetterSelection[Request DeadLetterSelection](req Request) error {
	return cmp.Or(
		checkExactlyOne("ids", len(req.GetIds()) > 0, "all", req.GetAll()),
		CheckItemCount("ids", len(req.GetIds())),
		CheckGroupRequest(req),
	)
}

func checkExactlyOne(firstField string, firstSet bool, secondField string, secondSet bool) error {
	if !firstSet && !secondSet {
		return apierror.InvalidField.Errorf("one of %s and %s must be set, got neither", firstField, secondField)
	}
	return checkExclusive(firstSet && secondSet, firstField, secondField)
}
