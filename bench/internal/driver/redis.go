package driver

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
)

const (
	listKey      = "jobs"
	payloadField = "data"
	// blockTimeout bounds XREADGROUP, which a cancelled context does not interrupt.
	blockTimeout = 100 * time.Millisecond
)

// connectToRedis returns a client of the first primary, with a pool that no workload exhausts.
func connectToRedis(env *environment.Environment) *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr: env.Redis[0].Options().Addr, PoolSize: 512, ReadTimeout: time.Minute, MaxRetries: -1,
	})
	env.AddCloser(client)
	return client
}

func startRedisAndConnect(ctx context.Context, env *environment.Environment) (*redis.Client, error) {
	if _, err := env.StartRedis(ctx); err != nil {
		return nil, err
	}
	return connectToRedis(env), nil
}

// newPipelinePublisher publishes a batch as one pipeline, to which addCommand adds one command per message.
func newPipelinePublisher(
	client *redis.Client, addCommand func(ctx context.Context, pipeline redis.Pipeliner, topic string, data []byte),
) PublishFunc {
	return func(ctx context.Context, _, topicIndex int, batch []load.Message) error {
		pipeline := client.Pipeline()
		topic := formatTopicName(topicIndex)
		for _, message := range batch {
			addCommand(ctx, pipeline, topic, message.Data)
		}
		return discardResult(pipeline.Exec(ctx))
	}
}

func newStreamPublisher(client *redis.Client) PublishFunc {
	return newPipelinePublisher(client, func(ctx context.Context, pipeline redis.Pipeliner, topic string, data []byte) {
		pipeline.XAdd(ctx, &redis.XAddArgs{Stream: topic, Values: []any{payloadField, data}})
	})
}

func newListPublisher(client *redis.Client) PublishFunc {
	return func(ctx context.Context, _, _ int, batch []load.Message) error {
		items := make([]any, len(batch))
		for i, message := range batch {
			items[i] = message.Data
		}
		return client.LPush(ctx, listKey, items...).Err()
	}
}

// newBlockingReadDriver returns a driver whose subscribers call prepare once, and then read in a loop.
// read returns a function that checks and settles the messages that it has read.
func newBlockingReadDriver(
	publish PublishFunc,
	prepare func(context.Context, SubscriberSlot) error,
	read func(context.Context, SubscriberSlot) (settle func() error, err error),
) *Driver {
	var settlingCount atomic.Int64
	subscribe := func(ctx context.Context, slot SubscriberSlot) (func() error, error) {
		return func() error {
			for ctx.Err() == nil {
				settle, err := read(ctx, slot)
				if err == nil {
					settlingCount.Add(1)
					err = settle()
					settlingCount.Add(-1)
				}
				if err != nil && !errors.Is(err, redis.Nil) {
					return err
				}
			}
			return nil
		}, prepare(ctx, slot)
	}
	isSettled := func(context.Context) (bool, error) { return settlingCount.Load() == 0, nil }
	return &Driver{Publish: publish, Subscribe: subscribe, IsSettled: isSettled}
}

// NewRedisStreamOpener uses a Redis stream directly: pipelined XADD, XREADGROUP of up to 1,000 entries, and
// one XACK per read. If autoPipeline is true, concurrent publishers share go-redis's AutoPipeline.
func NewRedisStreamOpener(autoPipeline bool) OpenFunc {
	return func(ctx context.Context, env *environment.Environment) (*Driver, error) {
		client, err := startRedisAndConnect(ctx, env)
		if err != nil {
			return nil, err
		}
		publish := newStreamPublisher(client)
		if autoPipeline {
			pipeline, err := client.AutoPipeline()
			if err != nil {
				return nil, err
			}
			publish = publishIndividually(func(ctx context.Context, topicIndex int, message load.Message) error {
				args := &redis.XAddArgs{Stream: formatTopicName(topicIndex), Values: []any{payloadField, message.Data}}
				return pipeline.XAdd(ctx, args).Err()
			})
		}
		createGroup := func(ctx context.Context, slot SubscriberSlot) error {
			stream, group := formatTopicName(slot.TopicIndex), formatGroupName(slot.GroupIndex)
			err := client.XGroupCreateMkStream(ctx, stream, group, "0").Err()
			if redis.HasErrorPrefix(err, "BUSYGROUP") {
				return nil
			}
			return err
		}
		readEntries := func(ctx context.Context, slot SubscriberSlot) (func() error, error) {
			stream, group := formatTopicName(slot.TopicIndex), formatGroupName(slot.GroupIndex)
			streams, err := client.XReadGroup(ctx, &redis.XReadGroupArgs{
				Group:    group,
				Consumer: strconv.Itoa(slot.Index),
				Streams:  []string{stream, ">"},
				Count:    1000,
				Block:    blockTimeout,
			}).Result()
			return func() error {
				ids := make([]string, len(streams[0].Messages))
				for i, entry := range streams[0].Messages {
					data, _ := entry.Values[payloadField].(string) // the checker rejects an empty payload
					slot.Checker.CheckDelivery(load.Delivery{Data: []byte(data)})
					ids[i] = entry.ID
				}
				return client.XAck(ctx, stream, group, ids...).Err()
			}, err
		}
		return newBlockingReadDriver(publish, createGroup, readEntries), nil
	}
}

// OpenRedisList uses the reliable queue pattern: each worker moves an item to its own processing list with
// BLMOVE, and removes it with LREM.
func OpenRedisList(ctx context.Context, env *environment.Environment) (*Driver, error) {
	client, err := startRedisAndConnect(ctx, env)
	if err != nil {
		return nil, err
	}
	skipPreparation := func(context.Context, SubscriberSlot) error { return nil }
	readItem := func(ctx context.Context, slot SubscriberSlot) (func() error, error) {
		processingKey := listKey + ":" + strconv.Itoa(slot.Index)
		data, err := client.BLMove(ctx, listKey, processingKey, "RIGHT", "LEFT", time.Second).Bytes()
		return func() error {
			slot.Checker.CheckDelivery(load.Delivery{Data: data})
			return client.LRem(ctx, processingKey, 1, data).Err()
		}, err
	}
	return newBlockingReadDriver(newListPublisher(client), skipPreparation, readItem), nil
}

// OpenRedisChannel uses Sharded Pub/Sub, with one connection per subscriber.
func OpenRedisChannel(ctx context.Context, env *environment.Environment) (*Driver, error) {
	client, err := startRedisAndConnect(ctx, env)
	if err != nil {
		return nil, err
	}
	addCommand := func(ctx context.Context, pipeline redis.Pipeliner, channel string, data []byte) {
		pipeline.SPublish(ctx, channel, data)
	}
	subscribe := func(ctx context.Context, slot SubscriberSlot) (func() error, error) {
		subscription := client.SSubscribe(ctx, formatTopicName(slot.TopicIndex))
		context.AfterFunc(ctx, func() { _ = subscription.Close() })
		return func() error {
			for {
				message, err := subscription.ReceiveMessage(ctx)
				if err != nil {
					return err
				}
				slot.Checker.CheckDelivery(load.Delivery{Data: []byte(message.Payload)})
			}
		}, discardResult(subscription.Receive(ctx))
	}
	return &Driver{Publish: newPipelinePublisher(client, addCommand), Subscribe: subscribe}, nil
}
