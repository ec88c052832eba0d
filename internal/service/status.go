package service

import (
	"context"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

var getStatusOperation = &operation[*leatv1.GetStatusRequest, *leatv1.GetStatusResponse]{
	method:    methods["GetStatus"],
	authorize: requireAnyPermission[*leatv1.GetStatusRequest],
	execute:   (*Session).executeGetStatus,
}

// GetStatus reports the broker's version and the state of Redis.
func (s *Session) GetStatus(ctx context.Context, request *leatv1.GetStatusRequest) (*leatv1.GetStatusResponse, error) {
	return s.run(ctx, getStatusOperation, request)
}

func (s *Session) executeGetStatus(ctx context.Context, _ *leatv1.GetStatusRequest) (*leatv1.GetStatusResponse, error) {
	facts, err := s.service.broker.Conn.GetFacts(ctx)
	if err != nil {
		return nil, err
	}
	status := DescribeRedis(facts)
	status.Version = s.service.version
	return status, nil
}
