package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// attemptTimeout ends an RPC to an unresponsive broker early enough to retry on another.
const attemptTimeout = 15 * time.Second

func newBackoff() backoff.ExponentialBackOff {
	return backoff.ExponentialBackOff{
		InitialInterval:     25 * time.Millisecond,
		RandomizationFactor: 0.5,
		Multiplier:          2,
		MaxInterval:         2 * time.Second,
	}
}

// sleepContext returns true after duration, or false if ctx is done first.
func sleepContext(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// isTransientError reports whether a retry of the RPC may succeed.
func isTransientError(err error) bool {
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded:
		return true
	case codes.Internal:
		// The broker always sets a reason, so INTERNAL without one is a stream reset by a proxy.
		return getErrorReason(err) == leatv1.ErrorReason_ERROR_REASON_UNSPECIFIED
	default:
		return getErrorReason(err) == leatv1.ErrorReason_ERROR_REASON_RATE_LIMITED
	}
}

// isTemporaryRejection reports whether err is transient and the broker did not execute the request.
func isTemporaryRejection(err error) bool {
	reason := getErrorReason(err)
	return reason == leatv1.ErrorReason_ERROR_REASON_DRAINING || reason == leatv1.ErrorReason_ERROR_REASON_RATE_LIMITED
}

// retryRPC calls invoke until it succeeds, isRetryable returns false for its error, deadline passes
// or ctx is done. It returns the last error.
func retryRPC(
	ctx context.Context, deadline time.Time, isRetryable func(error) bool, invoke func(context.Context) error,
) error {
	retryBackoff := newBackoff()
	for {
		attemptCtx, cancel := context.WithTimeout(ctx, min(attemptTimeout, max(time.Until(deadline), time.Second)))
		err := invoke(attemptCtx)
		cancel()
		if err == nil {
			return nil
		}
		if isRetryable(err) && sleepContext(ctx, retryBackoff.NextBackOff()) && time.Now().Before(deadline) {
			continue
		}
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%w: %w", ErrUnavailable, err) // attemptCtx expired, not the caller's context
		}
		return err
	}
}
