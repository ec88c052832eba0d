package grpcapi

import (
	"context"
	"time"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const healthUpdateInterval = 100 * time.Millisecond

// RunHealthUpdates copies the service's readiness to grpc.health.v1 until ctx is done.
func (s *Server) RunHealthUpdates(ctx context.Context) {
	for ticks := time.Tick(healthUpdateInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			s.updateHealth()
		}
	}
}

// MarkNotServing makes health checks report NOT_SERVING immediately and permanently. Calls are still served.
func (s *Server) MarkNotServing() { s.health.Shutdown() }

func (s *Server) updateHealth() {
	status := healthv1.HealthCheckResponse_SERVING
	if s.service.CheckReady() != nil {
		status = healthv1.HealthCheckResponse_NOT_SERVING
	}
	s.health.SetServingStatus("", status)
	s.health.SetServingStatus(leatv1.BrokerService_ServiceDesc.ServiceName, status)
	s.health.SetServingStatus(leatv1.AdminService_ServiceDesc.ServiceName, status)
}
