package driver

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// leatStub calls leat through the generated stub, with gRPC's default codec and options.
type leatStub struct {
	env            *environment.Environment
	admin          leatv1.AdminServiceClient
	publisher      leatv1.BrokerServiceClient
	subscribers    []leatv1.BrokerServiceClient // one per connection
	usesChannels   bool
	pendingCount   atomic.Int64 // frames being checked, plus Ack and Nack calls in progress
	publishedCount atomic.Int64
}

// NewLeatOpener uses the generated stub on topics with the given config, which may be nil.
func NewLeatOpener(config *leatv1.TopicConfig) OpenFunc {
	return func(ctx context.Context, env *environment.Environment) (*Driver, error) {
		stub, err := startLeatWithTopics(ctx, env, config)
		if err != nil {
			return nil, err
		}
		return stub.newDriver(), nil
	}
}

// OpenLeatChannel uses the generated stub on a channel.
func OpenLeatChannel(ctx context.Context, env *environment.Environment) (*Driver, error) {
	stub, err := startLeat(ctx, env)
	if err != nil {
		return nil, err
	}
	stub.usesChannels = true
	return stub.newDriver(), nil
}

func startLeat(ctx context.Context, env *environment.Environment) (*leatStub, error) {
	if err := env.StartLeat(ctx); err != nil {
		return nil, err
	}
	stub := &leatStub{env: env}
	for i := range 1 + env.Spec.ConnectionCount {
		conn, err := grpc.NewClient(env.Broker.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return nil, err
		}
		env.AddCloser(conn)
		if i == 0 {
			stub.admin = leatv1.NewAdminServiceClient(conn)
			stub.publisher = leatv1.NewBrokerServiceClient(conn)
		} else {
			stub.subscribers = append(stub.subscribers, leatv1.NewBrokerServiceClient(conn))
		}
	}
	return stub, nil
}

func startLeatWithTopics(
	ctx context.Context, env *environment.Environment, config *leatv1.TopicConfig,
) (*leatStub, error) {
	stub, err := startLeat(ctx, env)
	if err != nil {
		return nil, err
	}
	return stub, runConcurrently(env.Spec.TopicCount, func(topicIndex int) error {
		return stub.configureTopic(ctx, topicIndex, config)
	})
}

func (s *leatStub) configureTopic(ctx context.Context, topicIndex int, config *leatv1.TopicConfig) error {
	request := &leatv1.ConfigureTopicRequest{Topic: formatTopicName(topicIndex), Config: config}
	return discardResult(s.admin.ConfigureTopic(ctx, request))
}

func (s *leatStub) newDriver() *Driver {
	return &Driver{
		Publish:    s.publishBatch,
		Subscribe:  s.subscribe,
		IsSettled:  func(context.Context) (bool, error) { return s.pendingCount.Load() == 0, nil },
		Operations: s.listOperations(),
	}
}

func (s *leatStub) publishBatch(ctx context.Context, _, topicIndex int, batch []load.Message) error {
	request := &leatv1.PublishRequest{Messages: make([]*leatv1.Message, len(batch))}
	if s.usesChannels {
		request.Channel = formatTopicName(topicIndex)
	} else {
		request.Topic = formatTopicName(topicIndex)
	}
	storage := make([]leatv1.Message, len(batch)) // one allocation for the batch
	for i, source := range batch {
		message := &storage[i]
		message.Data = source.Data
		message.Key = source.Key
		message.IdempotencyKey = source.IdempotencyKey
		message.Attributes = source.Attributes.Map
		if !source.DeliverTime.IsZero() {
			message.DeliverTime = timestamppb.New(source.DeliverTime)
		}
		request.Messages[i] = message
	}
	s.publishedCount.Add(int64(len(batch)))
	return discardResult(s.publisher.Publish(ctx, request))
}

func (s *leatStub) subscribe(ctx context.Context, slot SubscriberSlot) (func() error, error) {
	request := &leatv1.SubscribeRequest{Topic: formatTopicName(slot.TopicIndex)}
	switch {
	case s.usesChannels:
		request = &leatv1.SubscribeRequest{Channels: []string{request.GetTopic()}}
	case !s.env.Spec.Follow:
		request.Group = formatGroupName(slot.GroupIndex)
		request.MaxInFlight = int32(s.env.Spec.MaxInFlight)
	}
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(1 + maxConcurrentAcks)
	broker := s.subscribers[slot.Index%len(s.subscribers)]
	stream, err := broker.Subscribe(ctx, request)
	if err != nil {
		return nil, err
	}
	if _, err := stream.Recv(); err != nil { // NOTICE_READY
		return nil, err
	}

	// Settling is asynchronous, so that the stream continues to receive.
	startSettling := func(disposition load.Disposition, tokens []string) {
		s.pendingCount.Add(1)
		calls.Go(func() error {
			defer s.pendingCount.Add(-1)
			return settleTokens(ctx, broker, request, disposition, tokens)
		})
	}
	receiveFrames := func() error {
		for {
			frame, err := stream.Recv()
			if err != nil {
				return err
			}
			if frame.GetNotice() == leatv1.Notice_NOTICE_GAP {
				return fmt.Errorf("subscriber %d missed %d messages", slot.Index, frame.GetMissed())
			}
			s.pendingCount.Add(1)
			s.handleDeliveries(frame.GetDeliveries(), slot.Checker, startSettling)
			s.pendingCount.Add(-1)
		}
	}
	return func() error {
		calls.Go(receiveFrames)
		return calls.Wait()
	}, nil
}

// handleDeliveries checks the deliveries of one frame, and calls settle once per disposition, or once per
// delivery if the spec has AckIndividually.
func (s *leatStub) handleDeliveries(
	deliveries []*leatv1.Delivery, checker *load.DeliveryChecker, settle func(load.Disposition, []string),
) {
	var tokensByDisposition [load.Reject + 1][]string
	for _, received := range deliveries {
		delivery := load.Delivery{Data: received.GetData(), Key: received.GetKey()}
		if len(received.GetAttributes()) > 0 {
			delivery.GetAttribute = func(name string) string { return received.GetAttributes()[name] }
		}
		disposition := checker.CheckDelivery(delivery)
		switch token := received.GetAckToken(); {
		case token == "": // a delivery without a group is not settled
		case s.env.Spec.AckIndividually:
			settle(disposition, []string{token})
		case tokensByDisposition[disposition] == nil:
			tokensByDisposition[disposition] = append(make([]string, 0, len(deliveries)), token)
		default:
			tokensByDisposition[disposition] = append(tokensByDisposition[disposition], token)
		}
	}
	for disposition, tokens := range tokensByDisposition {
		if tokens != nil {
			settle(load.Disposition(disposition), tokens)
		}
	}
}

func settleTokens(
	ctx context.Context, broker leatv1.BrokerServiceClient, subscription *leatv1.SubscribeRequest,
	disposition load.Disposition, tokens []string,
) error {
	topic, group := subscription.GetTopic(), subscription.GetGroup()
	if disposition == load.Ack {
		return discardResult(broker.Ack(ctx, &leatv1.AckRequest{Topic: topic, Group: group, AckTokens: tokens}))
	}
	request := &leatv1.NackRequest{Topic: topic, Group: group, AckTokens: tokens, Reason: "the handler failed"}
	if disposition == load.Reject {
		request.Action = leatv1.NackAction_NACK_ACTION_REJECT
	} else {
		request.Delay = durationpb.New(retryDelay)
	}
	return discardResult(broker.Nack(ctx, request))
}

// isFirstGroupSettled reports whether the first group of the first topic has no message in flight.
func (s *leatStub) isFirstGroupSettled(ctx context.Context) (bool, error) {
	response, err := s.admin.GetGroup(ctx, &leatv1.GetGroupRequest{
		Topic: formatTopicName(0), Group: formatGroupName(0),
	})
	return response.GetGroup().GetStats().GetInFlight() == 0, err
}
