//go:build linux && long

package limits

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestSubscribeBoundsMemoryWith1000StreamsThatNeverRead(t *testing.T) {
	modes := map[string]func(i int) *leatv1.SubscribeRequest{
		"in groups": func(i int) *leatv1.SubscribeRequest {
			return &leatv1.SubscribeRequest{Topic: "flood", Group: fmt.Sprint("g", i/2), MaxInFlight: 10_000}
		},
		"with auto_ack": func(i int) *leatv1.SubscribeRequest {
			return &leatv1.SubscribeRequest{Topic: "flood", Group: fmt.Sprint("g", i/2), AutoAck: true}
		},
		"without a group": func(int) *leatv1.SubscribeRequest {
			return &leatv1.SubscribeRequest{Topic: "flood"}
		},
		"on channels": func(int) *leatv1.SubscribeRequest {
			return &leatv1.SubscribeRequest{Channels: []string{"flood"}}
		},
	}
	for name, newRequest := range modes {
		t.Run(name, func(t *testing.T) {
			broker := startBroker(t)
			// A copy of these 32 MiB for each stream would be about 32 times memoryLimit.
			publishBacklog := func(request *leatv1.PublishRequest) {
				for range 32 {
					request.Messages = newIncompressibleMessages(64, 16*kib)
					require.NoError(t, discardResponse(broker.Publish(t.Context(), request)))
				}
			}
			publishBacklog(&leatv1.PublishRequest{Topic: "flood"})

			var client leatv1.BrokerServiceClient
			for i := range 1000 {
				if i%100 == 0 {
					client = broker.openConnection()
				}
				stream, err := client.Subscribe(t.Context(), newRequest(i))
				require.NoError(t, err)
				require.NoError(t, discardResponse(stream.Recv())) // It reads only NOTICE_READY.
			}

			publishBacklog(&leatv1.PublishRequest{Topic: "flood"})
			publishBacklog(&leatv1.PublishRequest{Channel: "flood"})
			// Sustain the overload for 2 s, during which other clients must be served.
			for range 20 {
				broker.requireRoundTrip()
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
}

func TestPublishBoundsMemoryWhileRedisIsPaused(t *testing.T) {
	const publisherCount, requestMiB = 300, 4 // in total, more than memoryLimit
	broker := startBroker(t)
	// The topic drops its oldest messages, so that Redis's throughput is the only limit.
	config := &leatv1.TopicConfig{
		MaxBytes: new(int64(64 * mib)), WhenFull: leatv1.WhenFull_WHEN_FULL_DROP_OLDEST.Enum(),
	}
	_, err := broker.ConfigureTopic(t.Context(), &leatv1.ConfigureTopicRequest{Topic: "flood", Config: config})
	require.NoError(t, err)
	request := &leatv1.PublishRequest{Topic: "flood", Messages: newIncompressibleMessages(4*requestMiB, mib/4)}

	var (
		publishers     sync.WaitGroup
		confirmedCount atomic.Int64
		client         leatv1.BrokerServiceClient
	)
	defer publishers.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	redis := broker.redis.Nodes()[0]
	redis.Pause()
	for i := range publisherCount {
		if i%30 == 0 {
			client = broker.openConnection()
		}
		client := client
		publishers.Go(func() {
			for ctx.Err() == nil {
				switch _, err := client.Publish(ctx, request); status.Code(err) {
				case codes.OK:
					confirmedCount.Add(1)
				case codes.ResourceExhausted, codes.Unavailable, codes.Canceled:
					time.Sleep(time.Second)
				default:
					t.Error(err)
					return
				}
			}
		})
	}
	time.Sleep(4 * time.Second) // the duration of the injected pause
	redis.Resume()

	wait.Until(t, "50 requests are confirmed", func() bool { return confirmedCount.Load() >= 50 })
	broker.requireRoundTrip()
}
