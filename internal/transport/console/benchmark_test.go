package console_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
)

// BenchmarkTenThousandTopics measures HTTP response times when every topic has a group with a backlog.
// Run it with -benchtime 1x, because /metrics caches its statistics.
func BenchmarkTenThousandTopics(b *testing.B) {
	broker := brokertest.StartProcess(b, "--durability=relaxed")
	var publishers errgroup.Group
	publishers.SetLimit(32)
	for i := range 10_000 {
		publishers.Go(func() error {
			topic := fmt.Sprintf("t%04d", i)
			_, err := broker.ConfigureGroup(b.Context(), &leatv1.ConfigureGroupRequest{Topic: topic, Group: "work"})
			if err != nil {
				return err
			}
			_, err = broker.Publish(b.Context(), &leatv1.PublishRequest{
				Topic: topic, Messages: []*leatv1.Message{{Text: "hello"}},
			})
			return err
		})
	}
	require.NoError(b, publishers.Wait())
	for _, path := range []string{"?prefix=", "?prefix=t99", "topic?topic=t5000", "summary", "metrics"} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				response, err := http.Get("http://" + broker.HTTPAddr + "/" + path)
				require.NoError(b, err)
				require.Equal(b, http.StatusOK, response.StatusCode)
				byteCount, err := io.Copy(io.Discard, response.Body)
				require.NoError(b, err)
				b.ReportMetric(float64(byteCount), "bytes")
				response.Body.Close()
			}
		})
	}
}
