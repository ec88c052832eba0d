package client

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Targets for errors.Is.
var (
	// ErrInvalid means that the request failed validation. It changed nothing.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound means that the topic, group or message does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that the request conflicts with stored state, such as a change to a setting
	// that is immutable after creation.
	ErrConflict = errors.New("request conflicts with stored state")
	// ErrFull means that the topic or Redis is at capacity.
	ErrFull = errors.New("topic or Redis is full")
	// ErrLimit means that a rate, count or size limit was reached.
	ErrLimit = errors.New("limit reached")
	// ErrUnavailable means that the broker, or a service that it depends on, is unreachable. The
	// outcome of a write is unknown.
	ErrUnavailable = errors.New("the broker is unavailable")
	// ErrUnauthenticated means that the credential is missing, invalid or expired.
	ErrUnauthenticated = errors.New("unauthenticated")
	// ErrPermissionDenied means that no access rule grants the permission to the caller.
	ErrPermissionDenied = errors.New("permission denied")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("the client is closed")
	// ErrGap matches every GapError.
	ErrGap = errors.New("messages may have been missed")
	// ErrDeliveryLost is the context.Cause of a handler's context once the broker may have
	// redelivered its message to another subscriber.
	ErrDeliveryLost = errors.New("the delivery was lost")
)

// Error is the error of a failed RPC.
type Error struct {
	// Reason is the broker's error reason. It is unspecified if the error came from the network, a
	// proxy or this package.
	Reason leatv1.ErrorReason
	// Divisible reports that a publish stored nothing, and that some of its messages might be
	// accepted in smaller requests: one was invalid, or together they exceeded the topic's capacity.
	Divisible bool

	status *status.Status
}

// Error returns the message of the gRPC status.
func (e *Error) Error() string { return e.status.Message() }

// GRPCStatus returns the gRPC status, for status.Code and status.FromError.
func (e *Error) GRPCStatus() *status.Status { return e.status }

// Unwrap returns the error of this package or of package context that matches e, or nil.
func (e *Error) Unwrap() error {
	switch e.Reason {
	case leatv1.ErrorReason_ERROR_REASON_TOPIC_FULL, leatv1.ErrorReason_ERROR_REASON_REDIS_FULL:
		return ErrFull
	default:
		return errorsByCode[e.status.Code()]
	}
}

var errorsByCode = map[codes.Code]error{
	codes.InvalidArgument:    ErrInvalid,
	codes.NotFound:           ErrNotFound,
	codes.FailedPrecondition: ErrConflict,
	codes.ResourceExhausted:  ErrLimit,
	codes.Unavailable:        ErrUnavailable,
	codes.Unauthenticated:    ErrUnauthenticated,
	codes.PermissionDenied:   ErrPermissionDenied,
	codes.DeadlineExceeded:   context.DeadlineExceeded,
	codes.Canceled:           context.Canceled,
}

// GapError reports that Follow or Listen may have missed messages. It is the only error after
// which the iteration continues.
type GapError struct {
	// Missed is the number of missed messages, or 0 if it is unknown.
	Missed int64
}

// Error returns a message that includes Missed, if it is known.
func (e *GapError) Error() string {
	if e.Missed == 0 {
		return ErrGap.Error()
	}
	return fmt.Sprintf("%d messages were missed", e.Missed)
}

// Unwrap returns ErrGap.
func (*GapError) Unwrap() error { return ErrGap }

// convertRPCError converts a gRPC error to an *Error. It returns nil if err is nil.
func convertRPCError(err error) error {
	if err == nil {
		return nil
	}
	rpcErr := &Error{status: status.Convert(err)}
	for _, detail := range rpcErr.status.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == "leat" {
			rpcErr.Reason = leatv1.ErrorReason(leatv1.ErrorReason_value[info.GetReason()])
		}
	}
	return rpcErr
}

// newInvalidError returns an *Error that matches ErrInvalid.
func newInvalidError(format string, args ...any) error {
	return &Error{status: status.Newf(codes.InvalidArgument, format, args...)}
}

func getErrorReason(err error) leatv1.ErrorReason {
	if rpcErr, ok := errors.AsType[*Error](err); ok {
		return rpcErr.Reason
	}
	return leatv1.ErrorReason_ERROR_REASON_UNSPECIFIED
}
