package redisconn

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Read runs an idempotent command on the primary of key. Its reply and errors are like those of Call.
func (c *Conn) Read(ctx context.Context, key string, command ...any) (any, error) {
	return c.runCommand(ctx, key, command, false)
}

// Block is Read for a command that blocks for at most a few seconds. It uses a separate pool of BlockingReads
// connections to each primary. Cancelling ctx does not interrupt the command.
func (c *Conn) Block(ctx context.Context, key string, command ...any) (any, error) {
	return c.runCommand(ctx, key, command, true)
}

func (c *Conn) runCommand(ctx context.Context, key string, command []any, blocking bool) (reply any, err error) {
	err = c.route(ctx, key, true, func(n *node, asking bool) error {
		client := n.client
		if blocking {
			client = n.blockingClient
		}
		cmd := redis.NewCmd(ctx, command...)
		err := sendCommand(ctx, client, cmd, asking)
		if redis.HasErrorPrefix(err, "UNBLOCKED") {
			return nil // The key was deleted or the node became a replica. Report it like a timeout.
		}
		reply = cmd.Val()
		return err
	})
	return reply, err
}
