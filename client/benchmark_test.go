package client_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/internal/testutil/brokertest"
)

// measureEndToEnd times b.N messages from publish to ack. The broker is a separate process, so
// profiles and allocation counts cover only the client.
func measureEndToEnd(b *testing.B, publisherCount int, publish func(*client.Client, client.Message) error) {
	b.Helper()
	c, err := client.Connect(brokertest.StartProcess(b, "--durability", "relaxed").Addr)
	require.NoError(b, err)
	defer c.Close()
	const payloadFormat = `{"id":"%016x","type":"order.created","customer":%d,"amount":%d,"currency":"EUR",` +
		`"warehouse":"north","channel":"web","status":"pending","note":"leave at the door"}`
	payloads := make([][]byte, 50_000)
	for i := range payloads {
		payloads[i] = fmt.Appendf(nil, payloadFormat, rand.Uint64(), rand.Uint32(), rand.IntN(9999))
	}
	b.ReportAllocs()
	b.ResetTimer()
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	var sequence atomic.Int64
	var publishers sync.WaitGroup
	defer publishers.Wait()
	for range publisherCount {
		publishers.Go(func() {
			for n := int(sequence.Add(1)); n <= b.N; n = int(sequence.Add(1)) {
				if err := publish(c, client.Message{Data: payloads[n%len(payloads)]}); err != nil {
					b.Error(err)
					cancel()
					return
				}
			}
		})
	}
	assert.NoError(b, c.Subscribe(ctx, topic, group, ackMessage, client.MaxMessages(int64(b.N))))
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
}

func BenchmarkPublishAsync(b *testing.B) {
	sentCount := 0
	measureEndToEnd(b, 1, func(c *client.Client, m client.Message) error {
		c.PublishAsync(b.Context(), topic, m)
		sentCount++
		if sentCount == b.N {
			return c.Flush(b.Context())
		}
		return nil
	})
}

func BenchmarkPublishFrom256Goroutines(b *testing.B) {
	measureEndToEnd(b, 256, func(c *client.Client, m client.Message) error {
		_, err := c.Publish(b.Context(), topic, m)
		return err
	})
}
