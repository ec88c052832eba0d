package driver

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
)

// maxCheckedConsumers limits the topics, and the groups per topic, that isSettled queries, so that its
// requests add little to JetStream's time.
const maxCheckedConsumers = 4

// JetStreamConfig is one configuration of NATS JetStream. A topic is a file-backed stream, and a group is
// a durable consumer with explicit acks.
type JetStreamConfig struct {
	NewPublisher JetStreamPublisherFactory
	AsyncPersist bool // confirm a message before it is written to its file
	SharedStream bool // all topics are subjects of one stream
}

type jetStreamClient struct {
	JetStreamConfig
	spec                  load.Spec
	publisher, subscriber jetstream.JetStream
}

// Open starts nats-server and creates the streams.
func (config JetStreamConfig) Open(ctx context.Context, env *environment.Environment) (*Driver, error) {
	publisherConn, subscriberConns, err := startNATSAndConnect(ctx, env)
	if err != nil {
		return nil, err
	}
	c := &jetStreamClient{JetStreamConfig: config, spec: env.Spec}
	timeout := jetstream.WithDefaultTimeout(time.Minute)
	c.publisher, err = jetstream.New(publisherConn, timeout, jetstream.WithPublishAsyncMaxPending(1<<20))
	if err != nil {
		return nil, err
	}
	c.subscriber, err = jetstream.New(subscriberConns[0], timeout)
	if err != nil {
		return nil, err
	}
	driver := &Driver{Subscribe: c.subscribe, IsSettled: c.isSettled, Operations: c.listOperations()}
	if c.spec.Follow {
		driver = &Driver{Subscribe: c.subscribeOrdered}
	}
	driver.Publish, driver.Flush = config.NewPublisher(c.publisher, c.spec)
	streamCount := c.spec.TopicCount
	if config.SharedStream {
		streamCount = 1
	}
	return driver, runConcurrently(streamCount, func(topicIndex int) error { return c.createStream(ctx, topicIndex) })
}

func (c *jetStreamClient) createStream(ctx context.Context, topicIndex int) error {
	config := jetstream.StreamConfig{
		Name:               formatTopicName(topicIndex),
		Subjects:           []string{formatSubject(topicIndex)},
		Storage:            jetstream.FileStorage,
		AllowBatchPublish:  true,
		AllowAtomicPublish: c.spec.Durable,
	}
	if c.SharedStream {
		config.Subjects = []string{"events.*"}
		config.MaxConsumers = c.spec.TopicCount * c.spec.GroupCount
	}
	if c.AsyncPersist {
		config.PersistMode = jetstream.AsyncPersistMode
	}
	return discardResult(c.publisher.CreateStream(ctx, config))
}

func formatSubject(topicIndex int) string { return "events." + strconv.Itoa(topicIndex) }

func (c *jetStreamClient) formatNames(topicIndex, groupIndex int) (stream, consumer string) {
	if c.SharedStream {
		return formatTopicName(0), formatGroupName(groupIndex) + "-" + formatTopicName(topicIndex)
	}
	return formatTopicName(topicIndex), formatGroupName(groupIndex)
}

// subscribeOrdered uses the push-based ordered consumer of the older nats.go API.
func (c *jetStreamClient) subscribeOrdered(ctx context.Context, slot SubscriberSlot) (func() error, error) {
	js, err := c.subscriber.Conn().JetStream()
	if err != nil {
		return nil, err
	}
	handleMessage := func(message *nats.Msg) { slot.Checker.CheckDelivery(load.Delivery{Data: message.Data}) }
	_, err = js.Subscribe(formatSubject(slot.TopicIndex), handleMessage, nats.OrderedConsumer())
	return stopOnCancel(ctx, func() {}), err
}

// createConsumer creates a push consumer, which is faster than a pull consumer.
func (c *jetStreamClient) createConsumer(ctx context.Context, slot SubscriberSlot) (jetstream.PushConsumer, error) {
	stream, name := c.formatNames(slot.TopicIndex, slot.GroupIndex)
	config := jetstream.ConsumerConfig{
		Durable:        name,
		DeliverSubject: "to." + stream + "." + name,
		DeliverGroup:   name,
		AckPolicy:      jetstream.AckExplicitPolicy,
		AckWait:        5 * time.Minute,
		// The client drops messages when more than 64 MiB are pending.
		MaxAckPending: cmp.Or(c.spec.MaxInFlight, min(20_000, (32<<20)/max(c.spec.PayloadBytes, 1))),
	}
	if c.SharedStream {
		config.FilterSubject = formatSubject(slot.TopicIndex)
	}
	return c.subscriber.CreateOrUpdatePushConsumer(ctx, stream, config)
}

func (c *jetStreamClient) subscribe(ctx context.Context, slot SubscriberSlot) (func() error, error) {
	consumer, err := c.createConsumer(ctx, slot)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var ackCalls errgroup.Group
	ackCalls.SetLimit(maxConcurrentAcks)
	cancelOnError := func(err error) {
		if err != nil {
			cancel(err)
		}
	}
	handleMessage := func(message jetstream.Msg) {
		delivery := load.Delivery{Data: message.Data()}
		if c.spec.AttributeCount > 0 {
			delivery.GetAttribute = message.Headers().Get
		}
		switch disposition := slot.Checker.CheckDelivery(delivery); {
		case disposition == load.Retry:
			cancelOnError(message.NakWithDelay(retryDelay))
		case disposition == load.Reject:
			cancelOnError(message.Term())
		case c.spec.AckIndividually:
			ackCalls.Go(func() error {
				cancelOnError(message.DoubleAck(ctx))
				return nil
			})
		default:
			cancelOnError(message.Ack())
		}
	}
	subscription, err := consumer.Consume(handleMessage)
	if err != nil {
		cancel(err)
		return nil, err
	}
	return func() error {
		<-ctx.Done()
		subscription.Stop()
		return context.Cause(ctx)
	}, nil
}

// isSettled queries the server, because a plain Ack has no reply.
func (c *jetStreamClient) isSettled(ctx context.Context) (bool, error) {
	for topicIndex := range min(c.spec.TopicCount, maxCheckedConsumers) {
		for groupIndex := range min(c.spec.GroupCount, maxCheckedConsumers) {
			stream, name := c.formatNames(topicIndex, groupIndex)
			consumer, err := c.subscriber.PushConsumer(ctx, stream, name)
			if err != nil || consumer.CachedInfo().NumAckPending > 0 {
				return false, err
			}
		}
	}
	return true, nil
}
