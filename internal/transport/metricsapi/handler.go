// Package metricsapi serves /metrics in the Prometheus format: the broker's own metrics, and the statistics of Redis,
// topics and groups, which it reads through a service.Session. It may import service, base and gen.
package metricsapi

import (
	"context"
	"log/slog"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/service"
)

// scrapeTimeout is how long a scrape waits for Redis. It is half of Prometheus's default scrape_timeout.
const scrapeTimeout = 5 * time.Second

// NewRegistry returns a registry with the Go runtime and process collectors.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Options configures a Handler.
type Options struct {
	// Registry has the metrics of this process.
	Registry prometheus.Gatherer
	// IncludeTopics adds the series of topics and groups.
	IncludeTopics bool
	// Limit is the number of topics, and of groups, that get all their series.
	Limit  int
	Logger *slog.Logger
}

// Handler serves scrapes. It reads nothing from Redis between them.
type Handler struct {
	service   *service.Service
	options   Options
	snapshots *snapshotReader
}

// NewHandler returns a handler whose topic and group series require Run to be running.
func NewHandler(svc *service.Service, options Options) *Handler {
	return &Handler{service: svc, options: options, snapshots: newSnapshotReader(svc.SystemSession(), options.Logger)}
}

// Run reads statistics on behalf of scrapes until ctx is done.
func (h *Handler) Run(ctx context.Context) { h.snapshots.run(ctx) }

// ServeHTTP reports the topics that the scraper may inspect and whose names start with the query parameter prefix.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	session, err := h.service.Authenticate(r.Context(), service.NewHTTPCall("metrics", r))
	if apierror.GetCode(err) == codes.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), scrapeTimeout)
	defer cancel()
	prefix := r.URL.Query().Get("prefix")
	scrapeRegistry := prometheus.NewRegistry()
	scrapeRegistry.MustRegister(uncheckedCollector(func(out chan<- prometheus.Metric) {
		h.collectRedis(ctx, out)
		if h.options.IncludeTopics {
			h.collectTopics(ctx, out, func(topic string) bool {
				return strings.HasPrefix(topic, prefix) && session.CanInspect(topic)
			})
		}
	}))
	gatherers := prometheus.Gatherers{h.options.Registry, scrapeRegistry}
	promhttp.HandlerFor(gatherers, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func (h *Handler) collectRedis(ctx context.Context, out chan<- prometheus.Metric) {
	status, err := h.service.SystemSession().GetStatus(ctx, &leatv1.GetStatusRequest{})
	if err != nil {
		out <- redisUp.newMetric(0)
		return
	}
	out <- redisUp.newMetric(1)
	for _, s := range redisSeries {
		out <- s.newMetric(status)
	}
}

func (h *Handler) collectTopics(ctx context.Context, out chan<- prometheus.Metric, includeTopic func(string) bool) {
	snapshot := h.snapshots.getSnapshot(ctx)
	if snapshot == nil {
		out <- snapshotAge.newMetric(math.Inf(1))
		return
	}
	out <- snapshotAge.newMetric(time.Since(snapshot.startTime).Seconds())
	var topics []service.TopicSummary
	for _, topic := range snapshot.topics {
		if includeTopic(topic.Name) {
			topics = append(topics, topic)
		}
	}
	collectSummaries(out, topics, h.options.Limit)
}

// uncheckedCollector describes no metrics, because describing them would read Redis twice.
type uncheckedCollector func(chan<- prometheus.Metric)

func (uncheckedCollector) Describe(chan<- *prometheus.Desc)       {}
func (c uncheckedCollector) Collect(out chan<- prometheus.Metric) { c(out) }
