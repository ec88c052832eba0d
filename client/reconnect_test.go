package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/server"
)

func TestSubscribeWaitsForBrokerAndSurvivesCrash(t *testing.T) {
	t.Parallel()
	broker := brokertest.StartProcess(t)
	broker.Kill()
	c := connectClient(t, broker.Addr)
	require.ErrorIs(t, c.Ping(t.Context()), client.ErrUnavailable)
	subscription := startSubscription(t, c, ackMessage, client.Concurrency(3))
	for restartCount := 1; restartCount <= 2; restartCount++ {
		broker.Restart()
		publishPayloads(t, c, formatRange(0, 100)...)
		waitForAckedCount(t, c, restartCount*100)
	}
	require.NoError(t, c.Ping(t.Context()))
	require.NoError(t, subscription.stop())
}

func TestSubscribeSwitchesBrokerOnDrainWithoutRedelivery(t *testing.T) {
	t.Parallel()
	redisURL := redistest.Start(t, redistest.Options{}).URL()
	first := brokertest.Start(t, redisURL, func(config *server.Config) { config.DrainTimeout = time.Hour })
	second := brokertest.Start(t, redisURL)
	c := connectClient(t, first.Addr+","+second.Addr)
	publishPayloads(t, c, "long")

	started := make(chan string, 10)
	longJobCtx, finishLongJob := context.WithCancel(t.Context())
	defer finishLongJob()
	subscription := startSubscription(t, c, func(ctx context.Context, m *client.Message) error {
		started <- string(m.Data)
		if string(m.Data) == "long" {
			<-longJobCtx.Done()
		}
		return ctx.Err()
	}, client.Concurrency(2))
	receiveValue(t, started)

	firstStopped := make(chan struct{})
	go func() {
		defer close(firstStopped)
		first.Stop()
	}()
	wait.Until(t, "the first broker drains", func() bool {
		return connectClient(t, first.Addr).Ping(t.Context()) != nil
	})
	publishPayloads(t, c, "short")
	require.Equal(t, "short", receiveValue(t, started))
	finishLongJob()
	receiveValue(t, firstStopped) // before DrainTimeout, so the client has closed its stream
	waitForAckedCount(t, c, 2)
	require.NoError(t, subscription.stop())
	require.Empty(t, started, "a message was redelivered")
}

func TestSubscribeSwitchesBrokerAfterHeartbeatTimeout(t *testing.T) {
	t.Parallel()
	redisURL := redistest.Start(t, redistest.Options{}).URL()
	first := brokertest.StartProcess(t, "--redis", redisURL)
	second := brokertest.Start(t, redisURL)
	c := connectClient(t, first.Addr+","+second.Addr, client.WithHeartbeatTimeout(2*time.Second))
	ready := make(chan struct{})
	startSubscription(t, c, ackMessage, client.OnReady(func() { close(ready) }))
	receiveValue(t, ready)

	first.Pause()
	pausedAt := time.Now()
	publisher := connectClient(t, second.Addr)
	publishPayloads(t, publisher, "job")
	waitForAckedCount(t, publisher, 1)
	require.Less(t, time.Since(pausedAt), 29*time.Second, "gRPC's keepalive detected the failure instead")
}
