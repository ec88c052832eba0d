package telemetry

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

func TestRecordFrameCountsGapsAndMissedMessages(t *testing.T) {
	metrics := NewMetrics(prometheus.NewRegistry())
	stream := metrics.OpenStream(&leatv1.SubscribeRequest{Channels: []string{"news"}})
	stream.RecordFrame(&leatv1.SubscribeResponse{Notice: leatv1.Notice_NOTICE_READY})
	stream.RecordFrame(&leatv1.SubscribeResponse{Notice: leatv1.Notice_NOTICE_GAP, Missed: 7})
	stream.RecordFrame(&leatv1.SubscribeResponse{Notice: leatv1.Notice_NOTICE_GAP})
	require.EqualValues(t, 2, testutil.ToFloat64(metrics.channel.gaps))
	require.EqualValues(t, 7, testutil.ToFloat64(metrics.channel.missed))
}

// BenchmarkPublishTelemetry measures what telemetry adds to a Publish of 100 messages.
func BenchmarkPublishTelemetry(b *testing.B) {
	metrics, tracing := NewMetrics(prometheus.NewRegistry()), new(Tracing)
	request := &leatv1.PublishRequest{Topic: "t"}
	for range 100 {
		request.Messages = append(request.Messages, &leatv1.Message{Data: make([]byte, 200)})
	}
	for name, headers := range map[string]TraceHeaders{"untraced": {}, "traced": {Parent: testTraceParent}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				tracing.InjectTraceContext(b.Context(), headers, request)
				metrics.RecordPublished(request)
				metrics.RecordCall("Publish", false, codes.OK, 0)
				for _, message := range request.GetMessages() {
					message.Attributes = nil
				}
			}
		})
	}
}
