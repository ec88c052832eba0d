package driver

import (
	"context"

	"github.com/leatmq/leat/bench/internal/environment"
	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// OpenLeatSourceList publishes to a Redis list. The list becomes a topic's source_list when a subscriber
// starts.
func OpenLeatSourceList(ctx context.Context, env *environment.Environment) (*Driver, error) {
	stub, err := startLeat(ctx, env)
	if err != nil {
		return nil, err
	}
	driver := stub.newDriver()
	driver.Publish = newListPublisher(connectToRedis(env))
	driver.Subscribe = func(ctx context.Context, slot SubscriberSlot) (func() error, error) {
		config := &leatv1.TopicConfig{SourceList: new(listKey), SourceListPush: new(leatv1.ListPush_LIST_PUSH_LEFT)}
		if err := stub.configureTopic(ctx, slot.TopicIndex, config); err != nil {
			return nil, err
		}
		return stub.subscribe(ctx, slot)
	}
	return driver, nil
}

// OpenLeatExternalStream publishes with XADD to a Redis stream that is a topic's stream_key.
func OpenLeatExternalStream(ctx context.Context, env *environment.Environment) (*Driver, error) {
	driver, err := NewLeatOpener(&leatv1.TopicConfig{StreamKey: new(formatTopicName(0))})(ctx, env)
	if err != nil {
		return nil, err
	}
	driver.Publish = newStreamPublisher(connectToRedis(env))
	return driver, nil
}
