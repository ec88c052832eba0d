package client

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// tokenCredentials adds the authorization header to each RPC.
type tokenCredentials struct {
	getToken     func(context.Context) (string, error)
	hasSucceeded atomic.Bool
}

// GetRequestMetadata returns the authorization header. gRPC converts an error without a status to
// UNAUTHENTICATED, which ends a subscription. That is right only for a misconfigured token source,
// so the errors of one that has succeeded before are returned as UNAVAILABLE.
func (c *tokenCredentials) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	token, err := c.getToken(ctx)
	if err == nil {
		c.hasSucceeded.Store(true)
		return map[string]string{"authorization": "Bearer " + token}, nil
	}
	if _, hasStatus := status.FromError(err); hasStatus || !c.hasSucceeded.Load() {
		return nil, err
	}
	return nil, status.Errorf(codes.Unavailable, "token source failed: %v", err)
}

// RequireTransportSecurity returns false because newConnManager checks each target instead.
func (*tokenCredentials) RequireTransportSecurity() bool { return false }
