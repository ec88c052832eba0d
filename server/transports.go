package server

import (
	"context"
	"net"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/leatmq/leat/internal/service"
	"github.com/leatmq/leat/internal/service/telemetry"
	"github.com/leatmq/leat/internal/transport/console"
	"github.com/leatmq/leat/internal/transport/grpcapi"
	"github.com/leatmq/leat/internal/transport/httpserver"
	"github.com/leatmq/leat/internal/transport/metricsapi"
)

// instrumentation is shared by the service and the transports.
type instrumentation struct {
	tracing *telemetry.Tracing
	// registry and metrics are nil with MetricsOff.
	registry *prometheus.Registry
	metrics  *telemetry.Metrics
}

func newInstrumentation(ctx context.Context, config Config) instrumentation {
	i := instrumentation{tracing: telemetry.NewTracing(ctx, Version(), config.Logger)}
	if config.Metrics != MetricsOff {
		i.registry = metricsapi.NewRegistry()
		i.metrics = telemetry.NewMetrics(i.registry)
	}
	return i
}

// flushSpans exports the buffered spans within shutdownTimeout, even if ctx is done.
func (i instrumentation) flushSpans(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	i.tracing.Close(ctx)
}

type transportServers struct {
	grpc *grpcapi.Server
	http *httpserver.Server
}

// startTransports serves svc on the bound listeners. Its tasks end once ctx is done and the servers are shut down.
func (s *Server) startTransports(
	ctx context.Context, tasks *errgroup.Group, svc *service.Service, instruments instrumentation,
) transportServers {
	log := s.config.Logger
	tlsConfig := s.authenticator.NewTLSConfig()

	grpcServer := grpcapi.NewServer(svc,
		grpcapi.Options{TLSConfig: tlsConfig, Metrics: instruments.metrics, Logger: log})
	tasks.Go(func() error { grpcServer.RunHealthUpdates(ctx); return nil })
	for _, listener := range s.listeners.grpc {
		tasks.Go(func() error { return grpcServer.Serve(listener) })
	}

	listenHost, _, _ := net.SplitHostPort(s.config.HTTPListen)
	httpServer := httpserver.New(httpserver.Options{
		CheckReady:   svc.CheckReady,
		AllowedHosts: append(slices.Clone(s.config.HTTPHosts), listenHost),
		TLSConfig:    tlsConfig,
		Logger:       log,
	})
	if instruments.registry != nil {
		metricsHandler := metricsapi.NewHandler(svc, metricsapi.Options{
			Registry:      instruments.registry,
			IncludeTopics: s.config.Metrics == MetricsAll,
			Limit:         s.config.MetricsLimit,
			Logger:        log,
		})
		tasks.Go(func() error { metricsHandler.Run(ctx); return nil })
		httpServer.Handle("GET /metrics", metricsHandler)
	}
	if s.config.Console {
		httpServer.Handle("/", console.New(svc))
	}
	if s.listeners.http != nil {
		tasks.Go(func() error { return httpServer.Serve(s.listeners.http) })
	}
	return transportServers{grpc: grpcServer, http: httpServer}
}
