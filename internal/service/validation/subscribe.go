package validation

import (
	"cmp"
	"math"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/base/limits"
)

// CheckSubscribe validates req for its mode: channels, a topic without a group, or a group.
func CheckSubscribe(req *leatv1.SubscribeRequest) error {
	hasStart := req.GetStart() != 0
	hasStartTime := req.GetStartTime() != nil
	hasStartCursor := req.GetStartCursor() != ""
	err := cmp.Or(
		checkRange("max_messages", req.GetMaxMessages(), math.MaxInt64),
		checkDuration("idle_timeout", req.GetIdleTimeout()),
		CheckEnum("start", req.GetStart()),
		CheckTime("start_time", req.GetStartTime()),
		checkExclusive(hasStart && hasStartTime, "start", "start_time"),
		checkExclusive(hasStart && hasStartCursor, "start", "start_cursor"),
		checkExclusive(hasStartTime && hasStartCursor, "start_time", "start_cursor"),
	)
	switch {
	case len(req.GetChannels()) > 0:
		return cmp.Or(err,
			checkExclusive(req.GetTopic() != "", "topic", "channels"),
			apierror.RejectInMode("group", req.GetGroup(), channelMode),
			apierror.RejectInMode("start", req.GetStart(), channelMode),
			apierror.RejectInMode("start_time", req.GetStartTime(), channelMode),
			apierror.RejectInMode("start_cursor", req.GetStartCursor(), channelMode),
			checkNoGroupFields(req, channelMode),
			checkChannels(req.GetChannels()),
		)
	case req.GetGroup() == "":
		return cmp.Or(err, ident.CheckName("topic", req.GetTopic()), checkNoGroupFields(req, "when group is empty"))
	}
	return cmp.Or(err,
		CheckGroupNames(req.GetTopic(), req.GetGroup()),
		apierror.RejectInMode("start_cursor", req.GetStartCursor(), "when group is set"),
		checkLength("subscriber_name", req.GetSubscriberName(), ident.MaxNameBytes),
		checkRange("max_in_flight", req.GetMaxInFlight(), limits.MaxInFlight),
		checkRange("min_in_flight", req.GetMinInFlight(), limits.MaxInFlight),
		checkExclusive(req.GetMaxInFlight() != 0 && req.GetMinInFlight() != 0, "max_in_flight", "min_in_flight"),
		checkDuration("ack_timeout", req.GetAckTimeout()),
		checkAutoAck(req),
	)
}

func checkAutoAck(req *leatv1.SubscribeRequest) error {
	if !req.GetAutoAck() {
		return nil
	}
	const mode = "when auto_ack is true"
	return cmp.Or(
		apierror.RejectInMode("ack_timeout", req.GetAckTimeout(), mode),
		apierror.RejectInMode("max_in_flight", req.GetMaxInFlight(), mode),
		apierror.RejectInMode("min_in_flight", req.GetMinInFlight(), mode),
	)
}

func checkNoGroupFields(req *leatv1.SubscribeRequest, mode string) error {
	return cmp.Or(
		apierror.RejectInMode("subscriber_name", req.GetSubscriberName(), mode),
		apierror.RejectInMode("max_in_flight", req.GetMaxInFlight(), mode),
		apierror.RejectInMode("min_in_flight", req.GetMinInFlight(), mode),
		apierror.RejectInMode("ack_timeout", req.GetAckTimeout(), mode),
		apierror.RejectInMode("auto_ack", req.GetAutoAck(), mode),
	)
}

func checkChannels(channels []string) error {
	if err := CheckItemCount("channels", len(channels)); err != nil {
		return err
	}
	for _, channel := range channels {
		if _, err := ident.ParsePattern("channels", channel); err != nil {
			return err
		}
	}
	return nil
}

// CheckPull validates req.
func CheckPull(req *leatv1.PullRequest) error {
	return cmp.Or(
		CheckGroupNames(req.GetTopic(), req.GetGroup()),
		checkRange("max_messages", req.GetMaxMessages(), limits.MaxInFlight),
		checkDuration("wait", req.GetWait()),
		checkDuration("ack_timeout", req.GetAckTimeout()),
	)
}

// CheckAck validates req, except for the format of its ack tokens.
func CheckAck(req *leatv1.AckRequest) error {
	return cmp.Or(CheckGroupNames(req.GetTopic(), req.GetGroup()), CheckBatch("ack_tokens", len(req.GetAckTokens())))
}

// CheckNack validates req, except for the format of its ack tokens.
func CheckNack(req *leatv1.NackRequest) error {
	err := cmp.Or(
		CheckGroupNames(req.GetTopic(), req.GetGroup()),
		CheckBatch("ack_tokens", len(req.GetAckTokens())),
		CheckEnum("action", req.GetAction()),
		checkDuration("delay", req.GetDelay()),
	)
	if err == nil && req.GetAction() > leatv1.NackAction_NACK_ACTION_RETRY {
		return apierror.RejectInMode("delay", req.GetDelay(), "unless action is NACK_ACTION_RETRY")
	}
	return err
}

// CheckExtend validates req, except for the format of its ack tokens.
func CheckExtend(req *leatv1.ExtendRequest) error {
	return cmp.Or(
		CheckGroupNames(req.GetTopic(), req.GetGroup()),
		CheckBatch("ack_tokens", len(req.GetAckTokens())),
		checkDuration("duration", req.GetDuration()),
	)
}
