package service

import (
	"context"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/service/quota"
	"github.com/leatmq/leat/internal/service/validation"
)

var publishOperation = &operation[*leatv1.PublishRequest, *leatv1.PublishResponse]{
	method:    methods["Publish"],
	authorize: authorizePublish,
	validate:  validation.CheckPublish,
	cost:      quota.GetPublishCost,
	execute:   (*Session).executePublish,
}

// Publish stores messages in a topic, or broadcasts them on a channel. It modifies request.
func (s *Session) Publish(ctx context.Context, request *leatv1.PublishRequest) (*leatv1.PublishResponse, error) {
	return s.run(ctx, publishOperation, request)
}

func (s *Session) executePublish(ctx context.Context, request *leatv1.PublishRequest) (*leatv1.PublishResponse, error) {
	s.service.tracing.InjectTraceContext(ctx, s.call.Trace, request)
	var (
		response *leatv1.PublishResponse
		err      error
	)
	if request.GetChannel() != "" {
		response, err = s.service.broker.Hub.Publish(ctx, request)
	} else {
		response, err = s.service.broker.Publisher.Publish(ctx, request)
	}
	if err == nil {
		s.service.metrics.RecordPublished(request)
	}
	return response, err
}

var cancelOperation = &operation[*leatv1.CancelRequest, *leatv1.CancelResponse]{
	method:    methods["Cancel"],
	authorize: requirePublish[*leatv1.CancelRequest],
	validate:  validation.CheckCancel,
	execute:   (*Session).executeCancel,
}

// Cancel removes delayed messages.
func (s *Session) Cancel(ctx context.Context, request *leatv1.CancelRequest) (*leatv1.CancelResponse, error) {
	return s.run(ctx, cancelOperation, request)
}

func (s *Session) executeCancel(ctx context.Context, request *leatv1.CancelRequest) (*leatv1.CancelResponse, error) {
	return s.service.broker.Publisher.Cancel(ctx, request)
}

var pullOperation = &operation[*leatv1.PullRequest, *leatv1.PullResponse]{
	method:    methods["Pull"],
	authorize: requireSubscribe[*leatv1.PullRequest],
	validate:  validation.CheckPull,
	cost:      getPullCost,
	execute:   (*Session).executePull,
}

// Pull leases messages without a stream.
func (s *Session) Pull(ctx context.Context, request *leatv1.PullRequest) (*leatv1.PullResponse, error) {
	return s.run(ctx, pullOperation, request)
}

func (s *Session) executePull(ctx context.Context, request *leatv1.PullRequest) (*leatv1.PullResponse, error) {
	drainer := s.service.drainer
	if drainer.hasStarted() {
		return nil, errDraining
	}
	var deliveries []*leatv1.Delivery
	err := s.service.authenticator.RunWhileValid(ctx, s.call.getCredential(), func(ctx context.Context) (err error) {
		deliveries, err = s.service.broker.Dispatcher.Pull(ctx, request, s.call.getPeerName(), drainer.started.Done())
		return err
	})
	// Leased messages are returned even if the credential has just expired: otherwise they would be unavailable for
	// their whole ack_timeout.
	if err != nil && len(deliveries) == 0 {
		return nil, err
	}
	s.service.metrics.RecordPulled(len(deliveries))
	return &leatv1.PullResponse{Deliveries: deliveries}, nil
}

// getPullCost counts a Pull as a stream unless its wait is 0s. An unset wait defaults to a positive one.
func getPullCost(request *leatv1.PullRequest) quota.Cost {
	return quota.Cost{IsStream: request.GetWait() == nil || request.GetWait().AsDuration() > 0}
}

var ackOperation = &operation[*leatv1.AckRequest, *leatv1.AckResponse]{
	method:    methods["Ack"],
	authorize: requireSubscribe[*leatv1.AckRequest],
	validate:  validation.CheckAck,
	execute:   (*Session).executeAck,
}

// Ack settles deliveries as processed.
func (s *Session) Ack(ctx context.Context, request *leatv1.AckRequest) (*leatv1.AckResponse, error) {
	return s.run(ctx, ackOperation, request)
}

func (s *Session) executeAck(ctx context.Context, request *leatv1.AckRequest) (*leatv1.AckResponse, error) {
	return new(leatv1.AckResponse), s.service.broker.Settler.Ack(ctx, request)
}

var nackOperation = &operation[*leatv1.NackRequest, *leatv1.NackResponse]{
	method:    methods["Nack"],
	authorize: requireSubscribe[*leatv1.NackRequest],
	validate:  validation.CheckNack,
	execute:   (*Session).executeNack,
}

// Nack retries, releases or rejects deliveries.
func (s *Session) Nack(ctx context.Context, request *leatv1.NackRequest) (*leatv1.NackResponse, error) {
	return s.run(ctx, nackOperation, request)
}

func (s *Session) executeNack(ctx context.Context, request *leatv1.NackRequest) (*leatv1.NackResponse, error) {
	staleTokens, err := s.service.broker.Settler.Nack(ctx, request)
	return &leatv1.NackResponse{StaleTokens: staleTokens}, err
}

var extendOperation = &operation[*leatv1.ExtendRequest, *leatv1.ExtendResponse]{
	method:    methods["Extend"],
	authorize: requireSubscribe[*leatv1.ExtendRequest],
	validate:  validation.CheckExtend,
	execute:   (*Session).executeExtend,
}

// Extend renews the leases of deliveries.
func (s *Session) Extend(ctx context.Context, request *leatv1.ExtendRequest) (*leatv1.ExtendResponse, error) {
	return s.run(ctx, extendOperation, request)
}

func (s *Session) executeExtend(ctx context.Context, request *leatv1.ExtendRequest) (*leatv1.ExtendResponse, error) {
	staleTokens, err := s.service.broker.Settler.Extend(ctx, request)
	return &leatv1.ExtendResponse{StaleTokens: staleTokens}, err
}
