package grpcapi

import (
	"context"
	"errors"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/leatmq/leat/internal/base/apierror"
)

// toStatusError converts an *apierror.Error to a gRPC status that has its reason as an ErrorInfo detail. Other errors
// come from gRPC itself and are returned unchanged.
func toStatusError(err error) error {
	apiError, ok := errors.AsType[*apierror.Error](err)
	if !ok {
		return err
	}
	plain := status.New(apiError.Code(), apiError.Error())
	detailed, err := plain.WithDetails(&errdetails.ErrorInfo{Domain: "leat", Reason: apiError.Reason()})
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

// convertSendError converts the result of grpc.ServerStream.SendMsg to what service.SendFunc must return.
func convertSendError(err error) error {
	switch status.Code(err) {
	case codes.DeadlineExceeded:
		return context.DeadlineExceeded
	case codes.Canceled, codes.Unavailable:
		return context.Canceled
	default:
		return err
	}
}
