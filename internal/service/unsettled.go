package service

import (
	"context"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/frame"
	"github.com/leatmq/leat/internal/service/validation"
)

var listUnsettledOperation = &operation[*leatv1.ListUnsettledRequest, *leatv1.ListUnsettledResponse]{
	method:    methods["ListUnsettled"],
	authorize: requireAdmin[*leatv1.ListUnsettledRequest],
	validate:  validation.CheckGroupRequest[*leatv1.ListUnsettledRequest],
	execute:   (*Session).executeListUnsettled,
}

// ListUnsettled lists a group's in-flight and retrying messages, oldest first.
func (s *Session) ListUnsettled(
	ctx context.Context, request *leatv1.ListUnsettledRequest,
) (*leatv1.ListUnsettledResponse, error) {
	return s.run(ctx, listUnsettledOperation, request)
}

func (s *Session) executeListUnsettled(
	ctx context.Context, request *leatv1.ListUnsettledRequest,
) (*leatv1.ListUnsettledResponse, error) {
	// The page token has the position of the last message listed.
	scope := ident.NewScope(request.GetTopic(), request.GetGroup(), "unsettled")
	numbers, pageSize, err := parseNumberPage(request, scope, positionNumberCount)
	if err != nil {
		return nil, err
	}
	var response *leatv1.ListUnsettledResponse
	err = s.service.withGroup(ctx, request, func(group *catalog.Group) error {
		lastPosition := decodePosition(numbers)
		scan := s.service.broker.Store.ScanUnsettled(group.Partitions, lastPosition, false)
		response = new(leatv1.ListUnsettledResponse)
		page := frame.New(group.Scope, request.GetAsText(), 0)
		for {
			status, err := scan.Next(ctx)
			if status == nil || err != nil {
				return err
			}
			message := status.Message
			if len(page.Deliveries) == pageSize || !page.Fits(message.Bytes()+len(status.GetLastReason())) {
				response.NextPageToken = scope.EncodeNumbers(encodePosition(lastPosition)...)
				return nil
			}
			delivery := page.AddToken(message, status.Token)
			if status.Token.Nonce == 0 {
				delivery.AckToken = ""
			}
			lastPosition = status.Position
			page.Bytes += len(status.GetLastReason()) + len(status.GetHolder())
			response.Messages = append(response.Messages, &leatv1.Unsettled{
				Delivery:     delivery,
				State:        status.GetState(),
				Holder:       status.GetHolder(),
				LastReason:   status.GetLastReason(),
				DeliveryTime: status.GetSinceTime(),
				DueTime:      status.GetDueTime(),
			})
		}
	})
	return response, err
}

// positionNumberCount is the length of encodePosition's result.
const positionNumberCount = 5

func encodePosition(p ident.Position) []uint64 {
	return []uint64{p.Entry.Ms, p.Entry.Seq, uint64(p.Partition), uint64(p.Priority), uint64(p.Index)}
}

func decodePosition(numbers []uint64) ident.Position {
	return ident.Position{
		Entry:     ident.EntryID{Ms: numbers[0], Seq: numbers[1]},
		Partition: uint8(numbers[2]),
		Priority:  ident.Priority(numbers[3]),
		Index:     uint8(numbers[4]),
	}
}
