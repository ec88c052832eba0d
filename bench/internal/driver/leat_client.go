package driver

import (
	"context"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
	"github.com/leatmq/leat/client"
)

// NewLeatClientOpener uses the Go client with its default options, with one message per publish call and
// per handler call. If async is true, publishers do not wait for confirmations.
func NewLeatClientOpener(async bool) OpenFunc {
	return func(ctx context.Context, env *environment.Environment) (*Driver, error) {
		stub, err := startLeatWithTopics(ctx, env, nil)
		if err != nil {
			return nil, err
		}
		publisher, err := client.Connect(env.Broker.Addr)
		if err != nil {
			return nil, err
		}
		env.AddCloser(publisher)
		subscriber, err := client.Connect(env.Broker.Addr)
		if err != nil {
			return nil, err
		}
		env.AddCloser(subscriber)

		publish := publishIndividually(func(ctx context.Context, topicIndex int, message load.Message) error {
			topic := formatTopicName(topicIndex)
			if async {
				// The tracker reports a failed publish as a missing delivery. The publish outlives ctx.
				publisher.PublishAsync(context.WithoutCancel(ctx), topic, client.Message{Data: message.Data})
				return nil
			}
			return discardResult(publisher.Publish(ctx, topic, client.Message{Data: message.Data}))
		})
		subscribe := func(ctx context.Context, slot SubscriberSlot) (func() error, error) {
			handleMessage := func(_ context.Context, message *client.Message) error {
				slot.Checker.CheckDelivery(load.Delivery{Data: message.Data})
				return nil
			}
			topic, group := formatTopicName(slot.TopicIndex), formatGroupName(slot.GroupIndex)
			return func() error { return subscriber.Subscribe(ctx, topic, group, handleMessage) }, nil
		}
		return &Driver{
			Publish: publish, Flush: publisher.Flush, Subscribe: subscribe, IsSettled: stub.isFirstGroupSettled,
		}, nil
	}
}
