//go:build linux && long

package soak

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
)

// churn creates and removes streams, topics and brokers. It never reuses a name, so that any state
// that the broker retains by name appears as growth.
type churn struct {
	t                                     *testing.T
	measuredBroker, restartedBroker       *brokertest.Process
	streamCount, topicCount, restartCount atomic.Int64
}

// openAndDropStreams opens a connection with one stream of each kind, and closes the connection
// without cancelling the streams.
func (c *churn) openAndDropStreams(iteration int) {
	conn, err := grpc.NewClient(c.measuredBroker.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if !assert.NoError(c.t, err) {
		return
	}
	defer conn.Close()
	name := fmt.Sprint("client-", iteration)
	for _, request := range []*leatv1.SubscribeRequest{
		{Topic: "idle", Group: "transient", SubscriberName: name},
		{Topic: "load", Start: leatv1.Start_START_LATEST},
		{Channels: []string{name, name + ".*"}},
	} {
		c.openStream(c.t.Context(), leatv1.NewBrokerServiceClient(conn), request)
	}
	_, err = c.measuredBroker.Publish(c.t.Context(),
		&leatv1.PublishRequest{Channel: name, Messages: []*leatv1.Message{{Text: "hello"}}})
	assert.NoError(c.t, err)
}

// createAndDeleteTopic creates a topic with messages in several states, and deletes it while it has
// subscribers.
func (c *churn) createAndDeleteTopic(iteration int) {
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	topic := fmt.Sprint("transient-", iteration)
	broker := c.measuredBroker
	config := &leatv1.TopicConfig{Partitions: new(int32(1 + iteration%3))}
	_, err := broker.ConfigureTopic(ctx, &leatv1.ConfigureTopicRequest{Topic: topic, Config: config})
	assert.NoError(c.t, err)
	_, err = broker.Publish(ctx, &leatv1.PublishRequest{Topic: topic, Messages: []*leatv1.Message{
		{Key: "k"},
		{Key: "k"},
		{IdempotencyKey: "once"},
		{Priority: leatv1.Priority_PRIORITY_HIGH},
		{Delay: durationpb.New(time.Hour)},
	}})
	assert.NoError(c.t, err)
	c.pullAndNack(ctx, topic, leatv1.NackAction_NACK_ACTION_RETRY)
	c.pullAndNack(ctx, topic, leatv1.NackAction_NACK_ACTION_REJECT)
	c.openStream(ctx, broker, &leatv1.SubscribeRequest{Topic: topic, Group: "g"})
	c.openStream(ctx, broker, &leatv1.SubscribeRequest{Topic: topic})
	_, err = broker.DeleteTopic(ctx, &leatv1.DeleteTopicRequest{Topic: topic})
	assert.NoError(c.t, err)
	c.topicCount.Add(1)
}

func (c *churn) pullAndNack(ctx context.Context, topic string, action leatv1.NackAction) {
	response, err := c.measuredBroker.Pull(ctx, &leatv1.PullRequest{Topic: topic, Group: "g"})
	assert.NoError(c.t, err)
	for _, delivery := range response.GetDeliveries() {
		_, err := c.measuredBroker.Nack(ctx,
			&leatv1.NackRequest{Topic: topic, Group: "g", AckTokens: []string{delivery.GetAckToken()}, Action: action})
		assert.NoError(c.t, err)
	}
}

// restartBroker restarts restartedBroker, alternating between SIGTERM and SIGKILL.
func (c *churn) restartBroker(iteration int) {
	if iteration%2 == 0 {
		c.restartedBroker.Terminate()
	}
	c.restartedBroker.Restart()
	c.restartCount.Add(1)
}

func (c *churn) openStream(ctx context.Context, client leatv1.BrokerServiceClient, request *leatv1.SubscribeRequest) {
	stream, err := client.Subscribe(ctx, request)
	if err == nil {
		_, err = stream.Recv()
	}
	if assert.NoError(c.t, err) {
		c.streamCount.Add(1)
	}
}
