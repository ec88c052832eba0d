package client

import (
	"context"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// Admin provides every RPC of AdminService, and an iterator over all pages of each list RPC. Its
// errors match this package's errors with errors.Is. Its RPCs are not retried.
type Admin struct {
	leatv1.AdminServiceClient
}

// Admin returns an AdminService client that shares this client's connection.
func (c *Client) Admin() Admin {
	return Admin{leatv1.NewAdminServiceClient(c.conns)}
}

// Topics iterates over all pages of ListTopics.
func (a Admin) Topics(ctx context.Context, request *leatv1.ListTopicsRequest) iter.Seq2[*leatv1.Topic, error] {
	return iteratePages(ctx, request, a.ListTopics, (*leatv1.ListTopicsResponse).GetTopics)
}

// Groups iterates over all pages of ListGroups.
func (a Admin) Groups(ctx context.Context, request *leatv1.ListGroupsRequest) iter.Seq2[*leatv1.Group, error] {
	return iteratePages(ctx, request, a.ListGroups, (*leatv1.ListGroupsResponse).GetGroups)
}

// Messages iterates over all pages of ListMessages.
func (a Admin) Messages(ctx context.Context, request *leatv1.ListMessagesRequest) iter.Seq2[*leatv1.Delivery, error] {
	return iteratePages(ctx, request, a.ListMessages, (*leatv1.ListMessagesResponse).GetMessages)
}

// Unsettled iterates over all pages of ListUnsettled.
func (a Admin) Unsettled(
	ctx context.Context, request *leatv1.ListUnsettledRequest,
) iter.Seq2[*leatv1.Unsettled, error] {
	return iteratePages(ctx, request, a.ListUnsettled, (*leatv1.ListUnsettledResponse).GetMessages)
}

// DeadLetters iterates over all pages of ListDeadLetters.
func (a Admin) DeadLetters(
	ctx context.Context, request *leatv1.ListDeadLettersRequest,
) iter.Seq2[*leatv1.DeadLetter, error] {
	return iteratePages(ctx, request, a.ListDeadLetters, (*leatv1.ListDeadLettersResponse).GetDeadLetters)
}

// iteratePages yields the items of each page, starting at firstRequest, which it does not modify.
// An error ends the iteration.
func iteratePages[Request proto.Message, Response interface{ GetNextPageToken() string }, Item any](
	ctx context.Context,
	firstRequest Request,
	listPage func(context.Context, Request, ...grpc.CallOption) (Response, error),
	getItems func(Response) []*Item,
) iter.Seq2[*Item, error] {
	return func(yield func(*Item, error) bool) {
		request := firstRequest.ProtoReflect().New()
		proto.Merge(request.Interface(), firstRequest)
		pageTokenField := request.Descriptor().Fields().ByName("page_token")
		for {
			page, err := listPage(ctx, request.Interface().(Request))
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range getItems(page) {
				if !yield(item, nil) {
					return
				}
			}
			if page.GetNextPageToken() == "" {
				return
			}
			request.Set(pageTokenField, protoreflect.ValueOfString(page.GetNextPageToken()))
		}
	}
}
