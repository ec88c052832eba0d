// Package apierror defines the errors that callers receive: a status code, an ErrorReason and a message. Each
// transport converts them to its own wire format. It may import only gen and grpc/codes.
package apierror

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Kind pairs a reason with its status code. It is the errors.Is target of the errors that it creates.
type Kind struct {
	code   codes.Code
	reason string
}

func newKind(code codes.Code, reason leatv1.ErrorReason) Kind {
	return Kind{code: code, reason: reason.String()}
}

// There is one Kind for each ErrorReason.
var (
	InvalidField     = newKind(codes.InvalidArgument, leatv1.ErrorReason_ERROR_REASON_INVALID_FIELD)
	InvalidName      = newKind(codes.InvalidArgument, leatv1.ErrorReason_ERROR_REASON_INVALID_NAME)
	InvalidToken     = newKind(codes.InvalidArgument, leatv1.ErrorReason_ERROR_REASON_INVALID_TOKEN)
	InvalidCursor    = newKind(codes.InvalidArgument, leatv1.ErrorReason_ERROR_REASON_INVALID_CURSOR)
	InvalidFilter    = newKind(codes.InvalidArgument, leatv1.ErrorReason_ERROR_REASON_INVALID_FILTER)
	InvalidKey       = newKind(codes.InvalidArgument, leatv1.ErrorReason_ERROR_REASON_INVALID_KEY)
	PastLimit        = newKind(codes.InvalidArgument, leatv1.ErrorReason_ERROR_REASON_PAST_LIMIT)
	TopicNotFound    = newKind(codes.NotFound, leatv1.ErrorReason_ERROR_REASON_TOPIC_NOT_FOUND)
	GroupNotFound    = newKind(codes.NotFound, leatv1.ErrorReason_ERROR_REASON_GROUP_NOT_FOUND)
	MessageNotFound  = newKind(codes.NotFound, leatv1.ErrorReason_ERROR_REASON_MESSAGE_NOT_FOUND)
	FixedSetting     = newKind(codes.FailedPrecondition, leatv1.ErrorReason_ERROR_REASON_FIXED_SETTING)
	NewerFormat      = newKind(codes.FailedPrecondition, leatv1.ErrorReason_ERROR_REASON_NEWER_FORMAT)
	TopicFull        = newKind(codes.ResourceExhausted, leatv1.ErrorReason_ERROR_REASON_TOPIC_FULL)
	RedisFull        = newKind(codes.ResourceExhausted, leatv1.ErrorReason_ERROR_REASON_REDIS_FULL)
	TooMany          = newKind(codes.ResourceExhausted, leatv1.ErrorReason_ERROR_REASON_TOO_MANY)
	RateLimited      = newKind(codes.ResourceExhausted, leatv1.ErrorReason_ERROR_REASON_RATE_LIMITED)
	RedisUnavailable = newKind(codes.Unavailable, leatv1.ErrorReason_ERROR_REASON_REDIS_UNAVAILABLE)
	TooFewReplicas   = newKind(codes.Unavailable, leatv1.ErrorReason_ERROR_REASON_TOO_FEW_REPLICAS)
	Draining         = newKind(codes.Unavailable, leatv1.ErrorReason_ERROR_REASON_DRAINING)
	Unauthenticated  = newKind(codes.Unauthenticated, leatv1.ErrorReason_ERROR_REASON_UNAUTHENTICATED)
	PermissionDenied = newKind(codes.PermissionDenied, leatv1.ErrorReason_ERROR_REASON_PERMISSION_DENIED)
	DeadlineExceeded = newKind(codes.DeadlineExceeded, leatv1.ErrorReason_ERROR_REASON_DEADLINE_EXCEEDED)
	Cancelled        = newKind(codes.Canceled, leatv1.ErrorReason_ERROR_REASON_CANCELLED)
	Internal         = newKind(codes.Internal, leatv1.ErrorReason_ERROR_REASON_INTERNAL)

	IssuerUnavailable = newKind(codes.Unavailable, leatv1.ErrorReason_ERROR_REASON_ISSUER_UNAVAILABLE)
)

// Error returns the name of the reason.
func (k Kind) Error() string { return k.reason }

// Errorf creates an error of this kind. The message is sent to the caller: it names the field, the limit and the
// value received, and never contains a payload or a secret.
func (k Kind) Errorf(format string, args ...any) error {
	return &Error{kind: k, message: fmt.Sprintf(format, args...)}
}

// Error is a failure whose message is safe to send to a caller.
type Error struct {
	kind    Kind
	message string
}

// Error returns the message.
func (e *Error) Error() string { return e.message }

// Kind returns the kind that created the error.
func (e *Error) Kind() Kind { return e.kind }

// Code returns the status code.
func (e *Error) Code() codes.Code { return e.kind.code }

// Reason returns the name of the ErrorReason value.
func (e *Error) Reason() string { return e.kind.reason }

// Is reports whether target is the error's Kind.
func (e *Error) Is(target error) bool { return errors.Is(target, e.kind) }

// GetCode returns the status code of the *Error in err's chain. It returns codes.OK if err is nil, and
// codes.Internal if the chain has no *Error.
func GetCode(err error) codes.Code {
	if err == nil {
		return codes.OK
	}
	if apiError, ok := errors.AsType[*Error](err); ok {
		return apiError.Code()
	}
	return codes.Internal
}
