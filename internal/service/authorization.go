package service

import (
	"cmp"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/service/auth"
	"github.com/leatmq/leat/internal/service/validation"
)

func requireAnyPermission[Request any](principal *auth.Principal, _ Request) error {
	return principal.RequireAnyPermission()
}

func requireInspect[Request validation.TopicRequest](principal *auth.Principal, request Request) error {
	return principal.RequirePermission(auth.Inspect, request.GetTopic())
}

func requirePublish[Request validation.TopicRequest](principal *auth.Principal, request Request) error {
	return principal.RequirePermission(auth.Publish, request.GetTopic())
}

func requireSubscribe[Request validation.TopicRequest](principal *auth.Principal, request Request) error {
	return principal.RequirePermission(auth.Subscribe, request.GetTopic())
}

func requireAdmin[Request validation.TopicRequest](principal *auth.Principal, request Request) error {
	return principal.RequirePermission(auth.Admin, request.GetTopic())
}

// authorizePublish checks every name that is set, so that it does not depend on validation to reject a request with
// both a topic and a channel.
func authorizePublish(principal *auth.Principal, request *leatv1.PublishRequest) error {
	if request.GetTopic() != "" && request.GetChannel() != "" {
		if err := principal.RequirePermission(auth.Publish, request.GetChannel()); err != nil {
			return err
		}
	}
	return principal.RequirePermission(auth.Publish, cmp.Or(request.GetTopic(), request.GetChannel()))
}

// authorizeSubscribe checks every name that is set, like authorizePublish.
func authorizeSubscribe(principal *auth.Principal, request *leatv1.SubscribeRequest) error {
	for _, channel := range request.GetChannels() {
		if err := principal.RequirePermission(auth.Subscribe, channel); err != nil {
			return err
		}
	}
	if request.GetTopic() == "" && len(request.GetChannels()) > 0 {
		return nil
	}
	return requireSubscribe(principal, request)
}

func authorizeConfigureTopic(principal *auth.Principal, request *leatv1.ConfigureTopicRequest) error {
	// These two settings can name any key in Redis, including another application's.
	namesRedisKey := request.GetConfig().GetStreamKey() != "" || request.GetConfig().GetSourceList() != ""
	if namesRedisKey && !principal.HasPermission(auth.Admin, "*") {
		return apierror.PermissionDenied.Errorf(
			`stream_key and source_list require the admin permission on "*", which no rule grants caller %q`,
			principal.Name())
	}
	return requireAdmin(principal, request)
}
