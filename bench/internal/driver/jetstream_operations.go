package driver

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// listOperations returns JetStream's equivalents of leat's operations, under leat's names.
func (c *jetStreamClient) listOperations() []Operation {
	js := c.publisher
	topic, group := formatTopicName(0), formatGroupName(0)
	var stream jetstream.Stream // set by GetTopic
	secondConsumer := jetstream.ConsumerConfig{Durable: formatGroupName(1), AckPolicy: jetstream.AckExplicitPolicy}
	return []Operation{
		{Name: "GetStatus", Run: func(ctx context.Context) error { return discardResult(js.AccountInfo(ctx)) }},
		{Name: "ListTopics", Run: func(ctx context.Context) error {
			lister := js.ListStreams(ctx)
			return drainLister(lister.Info(), lister.Err)
		}},
		{Name: "GetTopic", Run: func(ctx context.Context) (err error) {
			stream, err = js.Stream(ctx, topic)
			return err
		}},
		{Name: "ConfigureTopic", Run: func(ctx context.Context) error {
			config := stream.CachedInfo().Config
			config.MaxBytes = 2 << 30
			return discardResult(js.UpdateStream(ctx, config))
		}},
		{Name: "ConfigureGroup", Run: func(ctx context.Context) error {
			return discardResult(stream.CreateConsumer(ctx, secondConsumer))
		}},
		{Name: "ListGroups", Run: func(ctx context.Context) error {
			lister := stream.ListConsumers(ctx)
			return drainLister(lister.Info(), lister.Err)
		}},
		{Name: "GetGroup", Run: func(ctx context.Context) error {
			return discardResult(stream.PushConsumer(ctx, group))
		}},
		{Name: "GetMessage", Run: func(ctx context.Context) error {
			return discardResult(stream.GetMsg(ctx, stream.CachedInfo().State.LastSeq))
		}},
		{Name: "DeleteGroup", Run: func(ctx context.Context) error {
			return stream.DeleteConsumer(ctx, secondConsumer.Durable)
		}},
		{Name: "PurgeTopic", Run: func(ctx context.Context) error { return stream.Purge(ctx) }},
		{Name: "DeleteTopic", RefillTopic: true, Run: func(ctx context.Context) error {
			return js.DeleteStream(ctx, topic)
		}},
	}
}

func drainLister[T any](items <-chan T, getError func() error) error {
	for range items {
	}
	return getError()
}
