package behaviour

import (
	"context"

	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// testingT is implemented by *testing.T and *rapid.T.
type testingT interface {
	wait.TestingT
	Cleanup(func())
	Context() context.Context
}

type unaryRPC[Request, Response any] = func(context.Context, Request, ...grpc.CallOption) (Response, error)

func tryRPC[Request, Response any](t testingT, method unaryRPC[Request, Response], request Request) (Response, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*waitTimeout)
	defer cancel()
	return method(ctx, request)
}

// mustCallRPC calls method and fails the test on an error.
func mustCallRPC[Request, Response any](t testingT, method unaryRPC[Request, Response], request Request) Response {
	t.Helper()
	response, err := tryRPC(t, method, request)
	require.NoError(t, err)
	return response
}

// requireRPCError requires method to fail with the expected status, and returns the error message.
func requireRPCError[Request, Response any](
	t testingT,
	expected expectedStatus,
	method unaryRPC[Request, Response],
	request Request,
) string {
	t.Helper()
	_, err := tryRPC(t, method, request)
	return expected.requireMatch(t, err)
}

// expectedStatus is a gRPC status code and its ErrorInfo reason.
type expectedStatus struct {
	code   codes.Code
	reason pb.ErrorReason
}

var (
	invalidField    = expectedStatus{codes.InvalidArgument, pb.ErrorReason_ERROR_REASON_INVALID_FIELD}
	invalidName     = expectedStatus{codes.InvalidArgument, pb.ErrorReason_ERROR_REASON_INVALID_NAME}
	invalidToken    = expectedStatus{codes.InvalidArgument, pb.ErrorReason_ERROR_REASON_INVALID_TOKEN}
	invalidCursor   = expectedStatus{codes.InvalidArgument, pb.ErrorReason_ERROR_REASON_INVALID_CURSOR}
	invalidFilter   = expectedStatus{codes.InvalidArgument, pb.ErrorReason_ERROR_REASON_INVALID_FILTER}
	invalidKey      = expectedStatus{codes.InvalidArgument, pb.ErrorReason_ERROR_REASON_INVALID_KEY}
	pastLimit       = expectedStatus{codes.InvalidArgument, pb.ErrorReason_ERROR_REASON_PAST_LIMIT}
	topicNotFound   = expectedStatus{codes.NotFound, pb.ErrorReason_ERROR_REASON_TOPIC_NOT_FOUND}
	groupNotFound   = expectedStatus{codes.NotFound, pb.ErrorReason_ERROR_REASON_GROUP_NOT_FOUND}
	messageNotFound = expectedStatus{codes.NotFound, pb.ErrorReason_ERROR_REASON_MESSAGE_NOT_FOUND}
	fixedSetting    = expectedStatus{codes.FailedPrecondition, pb.ErrorReason_ERROR_REASON_FIXED_SETTING}
	topicFull       = expectedStatus{codes.ResourceExhausted, pb.ErrorReason_ERROR_REASON_TOPIC_FULL}
	redisFull       = expectedStatus{codes.ResourceExhausted, pb.ErrorReason_ERROR_REASON_REDIS_FULL}
	tooMany         = expectedStatus{codes.ResourceExhausted, pb.ErrorReason_ERROR_REASON_TOO_MANY}
	draining        = expectedStatus{codes.Unavailable, pb.ErrorReason_ERROR_REASON_DRAINING}
)

// requireMatch requires err to have this code and reason, and returns the error message.
func (r expectedStatus) requireMatch(t testingT, err error) string {
	t.Helper()
	require.Error(t, err, "expected %v", r.reason)
	actual := status.Convert(err)
	require.Equal(t, r.code.String(), actual.Code().String(), actual.Message())
	require.Len(t, actual.Details(), 1, actual.Message())
	info, ok := actual.Details()[0].(*errdetails.ErrorInfo)
	require.True(t, ok, "the detail is a %T", actual.Details()[0])
	require.Equal(t, r.reason.String(), info.GetReason(), actual.Message())
	require.Equal(t, "leat", info.GetDomain())
	return actual.Message()
}

// collectPages calls getPage until the next page token is empty, and returns all items.
func collectPages[Item any](getPage func(token string) (items []Item, next string)) []Item {
	all, token := getPage("")
	for token != "" {
		var items []Item
		items, token = getPage(token)
		all = append(all, items...)
	}
	return all
}

func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
