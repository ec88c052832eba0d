package service

import (
	"context"
	"errors"
	"runtime/debug"

	"google.golang.org/grpc/codes"

	"github.com/leatmq/leat/internal/base/apierror"
)

var (
	errInternal         = apierror.Internal.Errorf("internal error: see the broker's log for the cause")
	errDeadlineExceeded = apierror.DeadlineExceeded.Errorf("the call's deadline was exceeded; its outcome is unknown")
	errCancelled        = apierror.Cancelled.Errorf("the call was cancelled; its outcome is unknown")
)

// convertError returns the *apierror.Error that the caller receives for err, or nil if err is nil. It logs internal
// errors only: the caller is told about its own errors, and an outage is logged once, where it is detected.
func (s *Service) convertError(ctx context.Context, methodName string, err error) error {
	if err == nil {
		return nil
	}
	converted := errInternal
	if apiError, ok := errors.AsType[*apierror.Error](err); ok {
		converted = apiError
	} else if errors.Is(err, context.DeadlineExceeded) {
		converted = errDeadlineExceeded
	} else if errors.Is(err, context.Canceled) {
		converted = errCancelled
	}
	if errors.Is(converted, apierror.Internal) {
		s.log.ErrorContext(ctx, "call failed", "method", methodName, "code", codes.Internal, "error", err)
	}
	return converted
}

// ReportPanic logs a recovered panic with its stack trace, and returns an error that reveals neither.
func (s *Service) ReportPanic(ctx context.Context, panicValue any) error {
	s.log.ErrorContext(ctx, "handler panicked", "panic", panicValue, "stack", string(debug.Stack()))
	return errInternal
}

// isRequestRejected reports whether err rejects a request as a whole, so that none of its messages were stored.
// After other errors, such as a full topic or a timeout, some partitions may have stored theirs.
func isRequestRejected(err error) bool {
	switch apierror.GetCode(err) {
	case codes.InvalidArgument, codes.NotFound, codes.FailedPrecondition:
		return true
	case codes.ResourceExhausted:
		return errors.Is(err, apierror.TooMany)
	default:
		return false
	}
}
