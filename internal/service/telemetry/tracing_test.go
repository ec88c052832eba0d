package telemetry_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/service/telemetry"
	"github.com/leatmq/leat/leattest"
)

const (
	traceID      = "4bf92f3577b34da6a3ce929d0e0e4736"
	callerSpanID = "00f067aa0ba902b7"
	traceParent  = "00-" + traceID + "-" + callerSpanID + "-01"
)

// publishAndGetAttributes publishes a message with headers, and returns the attributes of its delivery.
func publishAndGetAttributes(t *testing.T, broker *leattest.Broker, headers ...string) map[string]string {
	ctx := metadata.AppendToOutgoingContext(t.Context(), headers...)
	_, err := broker.Publish(ctx, &leatv1.PublishRequest{Topic: "orders", Messages: []*leatv1.Message{{Text: "hello"}}})
	require.NoError(t, err)
	response, err := broker.Pull(t.Context(), &leatv1.PullRequest{Topic: "orders", Group: "work"})
	require.NoError(t, err)
	require.Len(t, response.GetDeliveries(), 1)
	return response.GetDeliveries()[0].GetAttributes()
}

func TestPublishPropagatesTraceContextToSubscriber(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "none")
	broker := leattest.Start(t)
	assert.Equal(t, map[string]string{"traceparent": traceParent, "tracestate": "a=1,b=2"},
		publishAndGetAttributes(t, broker, "traceparent", traceParent, "tracestate", "a=1", "tracestate", "b=2"))
	assert.Empty(t, publishAndGetAttributes(t, broker))
	assert.Empty(t, publishAndGetAttributes(t, broker, "traceparent", "malformed"))
}

// collector receives spans over OTLP/gRPC and OTLP/HTTP.
type collector struct {
	collectorv1.UnimplementedTraceServiceServer
	spans chan *tracev1.Span
}

func (c collector) Export(
	_ context.Context, request *collectorv1.ExportTraceServiceRequest,
) (*collectorv1.ExportTraceServiceResponse, error) {
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				c.spans <- span
			}
		}
	}
	return &collectorv1.ExportTraceServiceResponse{}, nil
}

func (c collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var request collectorv1.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err == nil && proto.Unmarshal(body, &request) == nil {
		_, _ = c.Export(r.Context(), &request)
	}
}

// startCollector starts a collector for protocol, and sets OTEL_EXPORTER_OTLP_ENDPOINT to it.
func startCollector(t *testing.T, protocol string) collector {
	c := collector{spans: make(chan *tracev1.Span, 10)}
	if !strings.EqualFold(protocol, "grpc") {
		server := httptest.NewServer(c)
		t.Cleanup(server.Close)
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
		return c
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	collectorv1.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+listener.Addr().String())
	return c
}

func TestPublishSpanIsChildOfCallerAndParentOfMessage(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			c := startCollector(t, protocol)
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_always_off")
			broker := leattest.Start(t)
			assert.Empty(t, publishAndGetAttributes(t, broker), "an unsampled root trace must not be stored")
			unsampledAttributes := publishAndGetAttributes(t, broker, "traceparent", traceParent[:53]+"00")
			assert.Contains(t, unsampledAttributes["traceparent"], traceID)
			attributes := publishAndGetAttributes(t, broker, "traceparent", traceParent)
			broker.Stop()

			require.Len(t, c.spans, 1)
			span := <-c.spans
			assert.Equal(t, "leat.v1.BrokerService/Publish", span.GetName())
			assert.Equal(t, callerSpanID, hex.EncodeToString(span.GetParentSpanId()))
			assert.Contains(t, fmt.Sprint(span.GetAttributes()), "orders")
			assert.Equal(t, fmt.Sprintf("00-%s-%x-01", traceID, span.GetSpanId()), attributes["traceparent"])
		})
	}
}

// exportSpans configures tracing from the environment, ends spanCount spans, and returns the log.
func exportSpans(t *testing.T, spanCount int) string {
	var logOutput strings.Builder
	tracing := telemetry.NewTracing(t.Context(), "test", slog.New(slog.NewTextHandler(&logOutput, nil)))
	for range spanCount {
		if _, span := tracing.StartSpan(t.Context(), "test", telemetry.TraceHeaders{}); span != nil {
			span.End()
		}
	}
	tracing.Close(t.Context())
	return logOutput.String()
}

func TestNewTracingIgnoresCaseAndInvalidValues(t *testing.T) {
	for _, c := range []struct {
		variable      string
		value         string
		expectedSpans int
		isInvalid     bool
	}{
		{"OTEL_TRACES_EXPORTER", "OTLP", 1, false},
		{"OTEL_TRACES_EXPORTER", " None ", 0, false},
		{"OTEL_TRACES_EXPORTER", "", 1, false},
		{"OTEL_TRACES_EXPORTER", "zipkin", 1, true},
		{"OTEL_TRACES_EXPORTER", "console,otlp", 1, true},
		{"OTEL_SDK_DISABLED", "TRUE", 0, false},
		{"OTEL_SDK_DISABLED", "yes", 1, true},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "GRPC", 1, false},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/Protobuf", 1, false},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "thrift", 1, true},
		{"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "thrift", 1, true},
		{"OTEL_RESOURCE_ATTRIBUTES", "missing-value", 1, true},
		{"OTEL_BSP_MAX_QUEUE_SIZE", "-1", 1, true},
		{"OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "-1", 1, true},
		{"OTEL_BSP_SCHEDULE_DELAY", "0", 1, true},
	} {
		t.Run(c.variable+"="+c.value, func(t *testing.T) {
			collector := startCollector(t, c.value)
			t.Setenv(c.variable, c.value)
			logOutput := exportSpans(t, 1)
			assert.Len(t, collector.spans, c.expectedSpans)
			if c.isInvalid {
				assert.Regexp(t, "level=WARN.*variable="+c.variable, logOutput)
			} else {
				assert.Empty(t, logOutput)
			}
		})
	}
}

func TestTracingLogsRepeatedExportFailureOnce(t *testing.T) {
	const spanCount = 3
	var jsonRequestCount atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Content-Type") == "application/json" {
			jsonRequestCount.Add(1)
		}
		w.WriteHeader(http.StatusBadRequest)
	}))
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/JSON")
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
	logOutput := exportSpans(t, spanCount)
	assert.EqualValues(t, spanCount, jsonRequestCount.Load())
	assert.Equal(t, 1, strings.Count(logOutput, `level=WARN msg="cannot export spans"`), logOutput)
}
