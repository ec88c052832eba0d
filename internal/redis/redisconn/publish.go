package redisconn

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// Message is a payload for a sharded channel.
type Message struct {
	Channel string
	Payload []byte
}

// Publish sends messages in order, each at most once. After an error, some of them may have been published.
func (c *Conn) Publish(ctx context.Context, messages ...Message) error {
	for len(messages) > 0 {
		// A Cluster node can reject one message of a pipeline and accept another, so a retry could duplicate one.
		batch := messages
		if c.IsCluster() {
			batch = messages[:1]
		}
		messages = messages[len(batch):]
		err := c.route(ctx, batch[0].Channel, false, func(n *node, asking bool) error {
			pipe := n.client.Pipeline()
			for _, message := range batch {
				queueCommand(ctx, pipe, redis.NewCmd(ctx, "spublish", message.Channel, message.Payload), asking)
			}
			_, err := pipe.Exec(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
