package telemetry

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"
	"pgregory.net/rapid"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/service/validation"
)

const (
	testTraceParent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	testTraceState  = "vendor=value"
)

func newCarrier() propagation.MapCarrier {
	return propagation.MapCarrier{TraceParentKey: testTraceParent, TraceStateKey: testTraceState}
}

func newAttributes(count int) map[string]string {
	attributes := map[string]string{}
	for i := range count {
		attributes[fmt.Sprint(i)] = "v"
	}
	return attributes
}

func TestAddTraceAttributesAddsOnlyWhatFits(t *testing.T) {
	maxPayloadBytes := limits.MaxMessageBytes - len(TraceParentKey) - len(testTraceParent)
	for name, c := range map[string]struct {
		message        *leatv1.Message
		expectedParent string
		expectedState  string
	}{
		"empty message":        {&leatv1.Message{}, testTraceParent, testTraceState},
		"62 attributes":        {&leatv1.Message{Attributes: newAttributes(62)}, testTraceParent, testTraceState},
		"63 attributes":        {&leatv1.Message{Attributes: newAttributes(63)}, testTraceParent, ""},
		"64 attributes":        {&leatv1.Message{Attributes: newAttributes(64)}, "", ""},
		"traceparent fits":     {&leatv1.Message{Data: make([]byte, maxPayloadBytes)}, testTraceParent, ""},
		"one byte too large":   {&leatv1.Message{Text: strings.Repeat("x", maxPayloadBytes+1)}, "", ""},
		"existing traceparent": {&leatv1.Message{Attributes: map[string]string{TraceParentKey: "own"}}, "own", ""},
		"existing tracestate":  {&leatv1.Message{Attributes: map[string]string{TraceStateKey: "own"}}, "", "own"},
	} {
		addTraceAttributes(&leatv1.PublishRequest{Messages: []*leatv1.Message{c.message}}, newCarrier())
		assert.Equal(t, c.expectedParent, c.message.GetAttributes()[TraceParentKey], name)
		assert.Equal(t, c.expectedState, c.message.GetAttributes()[TraceStateKey], name)
	}
}

func TestAddTraceAttributesSkipsRawChannelPayloads(t *testing.T) {
	raw, keyed := &leatv1.Message{}, &leatv1.Message{Key: "k"}
	attributed := &leatv1.Message{Attributes: newAttributes(1)}
	request := &leatv1.PublishRequest{Channel: "news", Messages: []*leatv1.Message{raw, keyed, attributed}}
	addTraceAttributes(request, newCarrier())
	assert.Empty(t, raw.GetAttributes())
	assert.Equal(t, testTraceParent, keyed.GetAttributes()[TraceParentKey])
	assert.Equal(t, testTraceParent, attributed.GetAttributes()[TraceParentKey])
}

func TestAddTraceAttributesDropsLongTraceState(t *testing.T) {
	message := &leatv1.Message{}
	carrier := newCarrier()
	carrier[TraceStateKey] = strings.Repeat("x", maxTraceStateBytes+1)
	addTraceAttributes(&leatv1.PublishRequest{Messages: []*leatv1.Message{message}}, carrier)
	require.Equal(t, map[string]string{TraceParentKey: testTraceParent}, message.GetAttributes())
}

func TestAddTraceAttributesKeepsRequestValid(t *testing.T) {
	payload := make([]byte, limits.MaxMessageBytes)
	rapid.Check(t, func(t *rapid.T) {
		request := &leatv1.PublishRequest{Topic: "t"}
		for range rapid.IntRange(1, 40).Draw(t, "messageCount") {
			attributeCount := rapid.SampledFrom([]int{0, 1, 62, 63, 64}).Draw(t, "attributeCount")
			message := &leatv1.Message{Key: "key", Attributes: newAttributes(attributeCount)}
			if rapid.Bool().Draw(t, "isLarge") {
				availableBytes := min(
					limits.MaxMessageBytes-limits.MessageBytes(message),
					limits.MaxRequestBytes-request.SizeVT()-message.SizeVT()-8)
				message.Data = payload[:max(0, availableBytes-rapid.IntRange(0, 120).Draw(t, "unusedBytes"))]
			}
			if request.SizeVT()+message.SizeVT()+4 <= limits.MaxRequestBytes {
				request.Messages = append(request.Messages, message)
			}
		}
		addTraceAttributes(request, newCarrier())
		require.LessOrEqual(t, request.SizeVT(), limits.MaxRequestBytes)
		require.NoError(t, validation.CheckPublish(request))
	})
}
