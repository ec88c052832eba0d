// Package telemetry measures the calls that a broker serves: Prometheus metrics, OpenTelemetry spans, and trace
// context propagation into messages. It may import only base and gen.
package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Metrics counts calls and frames, never single messages. No label value comes from a caller.
// A nil *Metrics records nothing.
type Metrics struct {
	calls            *prometheus.CounterVec
	callDuration     *prometheus.HistogramVec
	topicPublished   prometheus.Counter
	channelPublished prometheus.Counter
	group            StreamMetrics
	follow           StreamMetrics
	channel          StreamMetrics
}

// StreamMetrics has the metrics of one Subscribe mode. A nil *StreamMetrics records nothing.
type StreamMetrics struct {
	openStreams prometheus.Gauge
	deliveries  prometheus.Counter
	gaps        prometheus.Counter
	missed      prometheus.Counter
}

// NewMetrics registers the call metrics with registry.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	factory := promauto.With(registry)
	newCounter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	published := newCounter("leat_published_total", "Messages in the Publish calls that this broker confirmed.", "kind")
	deliveries := newCounter("leat_deliveries_total", "Deliveries that this broker sent.", "mode")
	gaps := newCounter("leat_gaps_total", "Gap notices that this broker sent.", "mode")
	missed := newCounter("leat_missed_total", "Messages that gap notices reported as missed.", "mode")
	openStreams := factory.NewGaugeVec(
		prometheus.GaugeOpts{Name: "leat_streams", Help: "Open Subscribe streams."}, []string{"mode"})
	newStreamMetrics := func(mode string) StreamMetrics {
		return StreamMetrics{
			openStreams: openStreams.WithLabelValues(mode),
			deliveries:  deliveries.WithLabelValues(mode),
			gaps:        gaps.WithLabelValues(mode),
			missed:      missed.WithLabelValues(mode),
		}
	}
	return &Metrics{
		calls: newCounter("leat_calls_total", "Finished calls.", "method", "code"),
		callDuration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "leat_call_duration_seconds",
			Help:    "Duration of unary calls. Pull includes its wait.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
		}, []string{"method"}),
		topicPublished:   published.WithLabelValues("topic"),
		channelPublished: published.WithLabelValues("channel"),
		group:            newStreamMetrics("group"),
		follow:           newStreamMetrics("follow"),
		channel:          newStreamMetrics("channel"),
	}
}

// RecordCall counts a finished call. duration is recorded only if the call is not a stream.
func (m *Metrics) RecordCall(methodName string, isStream bool, code codes.Code, duration time.Duration) {
	if m == nil {
		return
	}
	if !isStream {
		m.callDuration.WithLabelValues(methodName).Observe(duration.Seconds())
	}
	m.calls.WithLabelValues(methodName, code.String()).Inc()
}

// RecordPublished counts the messages of a confirmed request.
func (m *Metrics) RecordPublished(request *leatv1.PublishRequest) {
	if m == nil {
		return
	}
	published := m.topicPublished
	if request.GetChannel() != "" {
		published = m.channelPublished
	}
	published.Add(float64(len(request.GetMessages())))
}

// RecordPulled counts the deliveries of a Pull response.
func (m *Metrics) RecordPulled(deliveryCount int) {
	if m != nil {
		m.group.deliveries.Add(float64(deliveryCount))
	}
}

// OpenStream counts an open stream in the mode that request selects. Call CloseStream on the result when it ends.
func (m *Metrics) OpenStream(request *leatv1.SubscribeRequest) *StreamMetrics {
	var stream *StreamMetrics
	switch {
	case m == nil:
		return nil
	case request.GetGroup() != "":
		stream = &m.group
	case request.GetTopic() != "":
		stream = &m.follow
	default:
		stream = &m.channel
	}
	stream.openStreams.Inc()
	return stream
}

// CloseStream reverses OpenStream.
func (s *StreamMetrics) CloseStream() {
	if s != nil {
		s.openStreams.Dec()
	}
}

// RecordFrame counts the deliveries or the gap in a frame that was sent.
func (s *StreamMetrics) RecordFrame(frame *leatv1.SubscribeResponse) {
	if s == nil {
		return
	}
	s.deliveries.Add(float64(len(frame.GetDeliveries())))
	if frame.GetNotice() == leatv1.Notice_NOTICE_GAP {
		s.gaps.Inc()
		s.missed.Add(float64(frame.GetMissed()))
	}
}
