package driver

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
)

// OpenNATSChannel uses core NATS. Subscribers are distributed over Spec.ConnectionCount connections.
func OpenNATSChannel(ctx context.Context, env *environment.Environment) (*Driver, error) {
	publisherConn, subscriberConns, err := startNATSAndConnect(ctx, env)
	if err != nil {
		return nil, err
	}
	publish := publishIndividually(func(_ context.Context, topicIndex int, message load.Message) error {
		return publisherConn.Publish(formatTopicName(topicIndex), message.Data)
	})
	subscribe := func(ctx context.Context, slot SubscriberSlot) (func() error, error) {
		conn := subscriberConns[slot.Index%len(subscriberConns)]
		_, err := conn.Subscribe(formatTopicName(slot.TopicIndex), func(message *nats.Msg) {
			slot.Checker.CheckDelivery(load.Delivery{Data: message.Data})
		})
		if err != nil {
			return nil, err
		}
		return stopOnCancel(ctx, conn.Close), conn.Flush()
	}
	return &Driver{Publish: publish, Subscribe: subscribe}, nil
}

func startNATSAndConnect(
	ctx context.Context, env *environment.Environment,
) (publisherConn *nats.Conn, subscriberConns []*nats.Conn, err error) {
	if err := env.StartNATS(ctx); err != nil {
		return nil, nil, err
	}
	conns := make([]*nats.Conn, 1+env.Spec.ConnectionCount)
	for i := range conns {
		if conns[i], err = nats.Connect(env.Broker.Addr, nats.NoReconnect()); err != nil {
			return nil, nil, err
		}
		env.AddCleanup(conns[i].Close)
	}
	return conns[0], conns[1:], nil
}
