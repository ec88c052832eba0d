package redisconn

import "github.com/leatmq/leat/internal/redis/pubsub"

func (c *Conn) newSubscriber() *pubsub.Subscriber {
	return pubsub.NewSubscriber(pubsub.Options{
		GetPrimary: func(channel string) pubsub.Node { return c.getPrimary(channel) },
		IsCluster:  c.IsCluster(),
		User:       c.target.credentials.getACLUser(),
		Password:   c.target.credentials.password,
		Logger:     c.log,
	})
}

// Listen subscribes listener to a sharded channel. The subscription is active while Run is running.
func (c *Conn) Listen(channel string, listener pubsub.Listener) *pubsub.Subscription {
	return c.subscriber.Subscribe(channel, listener)
}

// ListenClassic is Listen for the classic channels that match a PSUBSCRIBE pattern.
func (c *Conn) ListenClassic(pattern string, listener pubsub.Listener) *pubsub.Subscription {
	return c.subscriber.SubscribeClassic(pattern, listener)
}
