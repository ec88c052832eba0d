package grpcapi

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/leatmq/leat/internal/service"
	"github.com/leatmq/leat/internal/service/telemetry"
)

type panickingHealthServer struct {
	healthv1.UnimplementedHealthServer
}

func (panickingHealthServer) Check(
	context.Context, *healthv1.HealthCheckRequest,
) (*healthv1.HealthCheckResponse, error) {
	panic("secret")
}

func (panickingHealthServer) Watch(*healthv1.HealthCheckRequest, healthv1.Health_WatchServer) error {
	panic("secret")
}

func TestInterceptorsLogAndCountRecoveredPanic(t *testing.T) {
	var logOutput strings.Builder
	log := slog.New(slog.NewTextHandler(&logOutput, &slog.HandlerOptions{Level: slog.LevelDebug}))
	registry := prometheus.NewRegistry()
	svc := service.New(service.Components{}, service.Options{Logger: log})
	serverOptions := newInterceptorOptions(svc, Options{Metrics: telemetry.NewMetrics(registry), Logger: log})
	server := grpc.NewServer(append(serverOptions, grpc.WaitForHandlers(true))...)
	healthv1.RegisterHealthServer(server, panickingHealthServer{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()

	_, unaryErr := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
	stream, err := healthv1.NewHealthClient(conn).Watch(t.Context(), &healthv1.HealthCheckRequest{})
	require.NoError(t, err)
	_, streamErr := stream.Recv()
	server.Stop()

	for _, err := range []error{unaryErr, streamErr} {
		assert.Equal(t, codes.Internal, status.Code(err))
		assert.NotContains(t, err.Error(), "secret")
	}
	assert.Equal(t, 2, strings.Count(logOutput.String(), "panic=secret"))
	assert.Equal(t, 2, strings.Count(logOutput.String(), "grpc.code=Internal"))
	assert.NoError(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP leat_calls_total Finished calls.
# TYPE leat_calls_total counter
leat_calls_total{code="Internal",method="Check"} 1
leat_calls_total{code="Internal",method="Watch"} 1
`), "leat_calls_total"))
}
