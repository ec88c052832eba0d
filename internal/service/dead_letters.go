package service

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/frame"
	"github.com/leatmq/leat/internal/service/validation"
	"github.com/leatmq/leat/internal/store"
)

var listDeadLettersOperation = &operation[*leatv1.ListDeadLettersRequest, *leatv1.ListDeadLettersResponse]{
	method:    methods["ListDeadLetters"],
	authorize: requireSubscribe[*leatv1.ListDeadLettersRequest],
	validate:  validation.CheckGroupRequest[*leatv1.ListDeadLettersRequest],
	execute:   (*Session).executeListDeadLetters,
}

// ListDeadLetters lists a group's dead letters, oldest first.
func (s *Session) ListDeadLetters(
	ctx context.Context, request *leatv1.ListDeadLettersRequest,
) (*leatv1.ListDeadLettersResponse, error) {
	return s.run(ctx, listDeadLettersOperation, request)
}

func (s *Session) executeListDeadLetters(
	ctx context.Context, request *leatv1.ListDeadLettersRequest,
) (*leatv1.ListDeadLettersResponse, error) {
	// The page token has the serial and the partition index of the next dead letter.
	scope := ident.NewScope(request.GetTopic(), request.GetGroup(), "dead")
	numbers, pageSize, err := parseNumberPage(request, scope, 2)
	if err != nil {
		return nil, err
	}
	var response *leatv1.ListDeadLettersResponse
	err = s.service.withGroup(ctx, request, func(group *catalog.Group) error {
		scans := newDeadLetterScans(group, int64(numbers[0]), numbers[1])
		response = new(leatv1.ListDeadLettersResponse)
		page := frame.New(0, request.GetAsText(), 0)
		for {
			scan, err := s.service.findOldestScan(ctx, scans, pageSize/len(scans)+1)
			if scan == nil {
				return err
			}
			deadLetter := scan.buffered[0]
			message := deadLetter.Message
			if len(page.Deliveries) == pageSize || !page.Fits(message.Bytes()+len(deadLetter.Reason)) {
				response.NextPageToken = scope.EncodeNumbers(uint64(deadLetter.Serial), uint64(scan.partition.Index))
				return nil
			}
			scan.buffered = scan.buffered[1:]
			delivery := page.Add(message)
			delivery.Attempt = deadLetter.Attempts
			page.Bytes += len(deadLetter.Reason)
			response.DeadLetters = append(response.DeadLetters, &leatv1.DeadLetter{
				Delivery: delivery,
				Reason:   deadLetter.Reason,
				DeadTime: timestamppb.New(time.UnixMicro(deadLetter.Serial)),
			})
		}
	})
	return response, err
}

// deadLetterScan iterates over the dead letters of one partition, in serial order.
type deadLetterScan struct {
	partition  *store.Group
	nextSerial int64
	buffered   []store.DeadLetter
	exhausted  bool
}

// newDeadLetterScans starts a scan of each partition at (firstSerial, firstPartition). Equal serials are ordered by
// partition index.
func newDeadLetterScans(group *catalog.Group, firstSerial int64, firstPartition uint64) []*deadLetterScan {
	scans := make([]*deadLetterScan, len(group.Partitions))
	for i, partition := range group.Partitions {
		scans[i] = &deadLetterScan{partition: partition, nextSerial: firstSerial}
		if uint64(i) < firstPartition {
			scans[i].nextSerial++
		}
	}
	return scans
}

// findOldestScan refills each empty scan with up to batchSize dead letters. It returns the scan whose next dead letter
// is the oldest, or nil if all are exhausted.
func (s *Service) findOldestScan(
	ctx context.Context, scans []*deadLetterScan, batchSize int,
) (oldest *deadLetterScan, err error) {
	for _, scan := range scans {
		if len(scan.buffered) == 0 && !scan.exhausted {
			scan.buffered, err = s.broker.Store.ListDeadLetters(ctx, scan.partition, scan.nextSerial, batchSize)
			if err != nil {
				return nil, err
			}
			scan.exhausted = len(scan.buffered) == 0
			if !scan.exhausted {
				scan.nextSerial = scan.buffered[len(scan.buffered)-1].Serial + 1
			}
		}
		if len(scan.buffered) > 0 && (oldest == nil || scan.buffered[0].Serial < oldest.buffered[0].Serial) {
			oldest = scan
		}
	}
	return oldest, nil
}

var redriveDeadLettersOperation = &operation[*leatv1.RedriveDeadLettersRequest, *leatv1.RedriveDeadLettersResponse]{
	method:    methods["RedriveDeadLetters"],
	authorize: requireAdmin[*leatv1.RedriveDeadLettersRequest],
	validate:  validation.CheckDeadLetterSelection[*leatv1.RedriveDeadLettersRequest],
	execute:   (*Session).executeRedriveDeadLetters,
}

// RedriveDeadLetters queues dead letters for redelivery to their group.
func (s *Session) RedriveDeadLetters(
	ctx context.Context, request *leatv1.RedriveDeadLettersRequest,
) (*leatv1.RedriveDeadLettersResponse, error) {
	return s.run(ctx, redriveDeadLettersOperation, request)
}

func (s *Session) executeRedriveDeadLetters(
	ctx context.Context, request *leatv1.RedriveDeadLettersRequest,
) (*leatv1.RedriveDeadLettersResponse, error) {
	count, err := s.service.removeDeadLetters(ctx, request, s.service.broker.Store.RedriveDeadLetters)
	return &leatv1.RedriveDeadLettersResponse{Count: count}, err
}

var deleteDeadLettersOperation = &operation[*leatv1.DeleteDeadLettersRequest, *leatv1.DeleteDeadLettersResponse]{
	method:    methods["DeleteDeadLetters"],
	authorize: requireAdmin[*leatv1.DeleteDeadLettersRequest],
	validate:  validation.CheckDeadLetterSelection[*leatv1.DeleteDeadLettersRequest],
	execute:   (*Session).executeDeleteDeadLetters,
}

// DeleteDeadLetters removes dead letters permanently.
func (s *Session) DeleteDeadLetters(
	ctx context.Context, request *leatv1.DeleteDeadLettersRequest,
) (*leatv1.DeleteDeadLettersResponse, error) {
	return s.run(ctx, deleteDeadLettersOperation, request)
}

func (s *Session) executeDeleteDeadLetters(
	ctx context.Context, request *leatv1.DeleteDeadLettersRequest,
) (*leatv1.DeleteDeadLettersResponse, error) {
	count, err := s.service.removeDeadLetters(ctx, request, s.service.broker.Store.DeleteDeadLetters)
	return &leatv1.DeleteDeadLettersResponse{Count: count}, err
}

// removeDeadLetters calls remove for the dead letters that request selects in each partition.
func (s *Service) removeDeadLetters(
	ctx context.Context, request validation.DeadLetterSelection,
	remove func(context.Context, *store.Group, []string) (int64, error),
) (totalCount int64, err error) {
	idsByPartition := map[uint8][]string{}
	for _, encodedID := range request.GetIds() {
		// A malformed id matches no dead letter, like an unknown one.
		if id, err := ident.ParseID("ids", encodedID); err == nil {
			idsByPartition[id.Partition] = append(idsByPartition[id.Partition], encodedID)
		}
	}
	err = s.withGroup(ctx, request, func(group *catalog.Group) error {
		defer s.scheduleTrim(group.Topic)
		for _, partition := range group.Partitions {
			ids := idsByPartition[partition.Index]
			if !request.GetAll() && ids == nil {
				continue
			}
			count, err := remove(ctx, partition, ids)
			totalCount += count
			if err != nil {
				return err
			}
		}
		return nil
	})
	return totalCount, err
}
