package driver

import (
	"context"
	"time"

	"github.com/hibiken/asynq"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
)

// OpenAsynq schedules each message as an asynq task. The server's poll intervals are far below their
// defaults, so that they do not dominate the measurement.
func OpenAsynq(ctx context.Context, env *environment.Environment) (*Driver, error) {
	redisClient, err := startRedisAndConnect(ctx, env)
	if err != nil {
		return nil, err
	}
	taskClient := asynq.NewClientFromRedisClient(redisClient)
	publish := publishIndividually(func(ctx context.Context, _ int, message load.Message) error {
		task := asynq.NewTask("e", message.Data)
		return discardResult(taskClient.EnqueueContext(ctx, task, asynq.ProcessAt(message.DeliverTime)))
	})
	subscribe := func(ctx context.Context, slot SubscriberSlot) (func() error, error) {
		server := asynq.NewServerFromRedisClient(redisClient, asynq.Config{
			Concurrency:              32,
			DelayedTaskCheckInterval: 100 * time.Millisecond,
			TaskCheckInterval:        10 * time.Millisecond,
			LogLevel:                 asynq.FatalLevel,
		})
		handleTask := func(_ context.Context, task *asynq.Task) error {
			slot.Checker.CheckDelivery(load.Delivery{Data: task.Payload()})
			return nil
		}
		return stopOnCancel(ctx, server.Shutdown), server.Start(asynq.HandlerFunc(handleTask))
	}
	return &Driver{Publish: publish, Subscribe: subscribe}, nil
}
