package redisconn

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// sendCommand sends cmd once. A null reply is not an error.
func sendCommand(ctx context.Context, client *redis.Client, cmd *redis.Cmd, asking bool) error {
	if asking {
		pipe := client.Pipeline()
		queueCommand(ctx, pipe, cmd, asking)
		_, _ = pipe.Exec(ctx) // cmd holds its own error
	} else {
		_ = client.Process(ctx, cmd)
	}
	return getCommandError(cmd)
}

func queueCommand(ctx context.Context, pipe redis.Pipeliner, cmd *redis.Cmd, asking bool) {
	if asking {
		pipe.Do(ctx, "asking")
	}
	_ = pipe.Process(ctx, cmd)
}

func getCommandError(cmd *redis.Cmd) error {
	if err := cmd.Err(); !errors.Is(err, redis.Nil) {
		return err
	}
	return nil
}
