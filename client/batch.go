package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const (
	// The batch limits are well below the broker's request limits, so that one RPC does not block
	// Redis for long.
	maxBatchMessages = 4096
	maxBatchBytes    = 1 << 20

	// messagesFieldNumber is the field number of PublishRequest.messages.
	messagesFieldNumber = 3
	// maxFramingBytes is the maximum size of that field's tag and length prefix.
	maxFramingBytes = 6
	// messageOverheadBytes approximates the client's memory per message beyond its encoding.
	messageOverheadBytes = 32
)

// batch is the messages of one Publish RPC, encoded as they are added. publisher.mu guards it until
// isSealed is set. Then the sending goroutine owns it until done is closed, and then it is read-only.
type batch struct {
	body         []byte
	items        []batchItem
	messageCount int
	hasKeys      bool // a message has a key or an idempotency key, which selects its partition
	isSealed     bool
	deadline     time.Time

	waiterCount  atomic.Int32 // items whose caller has not abandoned the publish
	lastRetryErr atomic.Pointer[error]

	done       chan struct{}
	results    []*leatv1.PublishResult // by message index
	itemErrors []error                 // by item index; nil if no item failed
}

// batchItem is the messages that one caller added. It is never split across RPCs.
type batchItem struct {
	bodyOffset        int
	firstMessageIndex int
	isAsync           bool // Flush reports its error
}

// itemHandle locates the result of a batchItem once its batch is done.
type itemHandle struct {
	batch     *batch
	itemIndex int
}

func newBatch(capacity int, deadline time.Time) *batch {
	return &batch{body: make([]byte, 0, capacity), deadline: deadline, done: make(chan struct{})}
}

func (b *batch) canAdd(messageCount, byteCount int) bool {
	return !b.isSealed && b.waiterCount.Load() > 0 &&
		b.messageCount+messageCount <= maxBatchMessages && len(b.body)+byteCount <= maxBatchBytes
}

// getBufferedBytes returns how much of the publish buffer the batch uses.
func (b *batch) getBufferedBytes() int { return len(b.body) + b.messageCount*messageOverheadBytes }

func (b *batch) addItem(messages []leatv1.Message, isAsync bool) itemHandle {
	b.items = append(b.items, batchItem{bodyOffset: len(b.body), firstMessageIndex: b.messageCount, isAsync: isAsync})
	for i := range messages {
		b.hasKeys = b.hasKeys || messages[i].GetKey() != "" || messages[i].GetIdempotencyKey() != ""
		size := messages[i].SizeVT()
		b.body = protowire.AppendTag(b.body, messagesFieldNumber, protowire.BytesType)
		b.body = protowire.AppendVarint(b.body, uint64(size))
		offset := len(b.body)
		b.body = slices.Grow(b.body, size)[:offset+size]
		_, _ = messages[i].MarshalToSizedBufferVT(b.body[offset:]) // cannot fail with a buffer of SizeVT bytes
	}
	b.messageCount += len(messages)
	b.waiterCount.Add(1)
	return itemHandle{batch: b, itemIndex: len(b.items) - 1}
}

// getItemStart returns the offsets of items[index], or of the batch's end if index is len(items).
func (b *batch) getItemStart(index int) batchItem {
	if index == len(b.items) {
		return batchItem{bodyOffset: len(b.body), firstMessageIndex: b.messageCount}
	}
	return b.items[index]
}

// sendItems publishes items[startIndex:endIndex]; all earlier items must have a result. Batching
// must not make an item fail, so a request that fails with a Divisible error is resent in halves.
// sendItems returns an error only if the later items must fail with it too.
func (b *batch) sendItems(conns *connManager, dest destination, startIndex, endIndex int) error {
	start, end := b.getItemStart(startIndex), b.getItemStart(endIndex)
	messageCount := end.firstMessageIndex - start.firstMessageIndex
	results, err := b.sendRequest(conns, dest, b.body[start.bodyOffset:end.bodyOffset])
	if err == nil && len(results) != messageCount {
		err = fmt.Errorf("the broker returned %d results for %d messages", len(results), messageCount)
	}
	rpcErr, _ := errors.AsType[*Error](err)
	switch {
	case err == nil && startIndex == 0:
		b.results = results
	case err == nil:
		b.results = append(b.results, results...)
	case endIndex-startIndex > 1 && rpcErr != nil && rpcErr.Divisible:
		middleIndex := (startIndex + endIndex) / 2
		if err := b.sendItems(conns, dest, startIndex, middleIndex); err != nil {
			b.failItems(middleIndex, endIndex, err)
			return err
		}
		return b.sendItems(conns, dest, middleIndex, endIndex)
	default:
		b.failItems(startIndex, endIndex, err)
		if !errors.Is(err, ErrInvalid) {
			return err
		}
	}
	return nil
}

func (b *batch) failItems(startIndex, endIndex int, err error) {
	messageCount := b.getItemStart(endIndex).firstMessageIndex - b.getItemStart(startIndex).firstMessageIndex
	b.results = append(b.results, make([]*leatv1.PublishResult, messageCount)...)
	if b.itemErrors == nil {
		b.itemErrors = make([]error, len(b.items))
	}
	for i := startIndex; i < endIndex; i++ {
		b.itemErrors[i] = err
	}
}

// sendRequest sends encodedMessages in one Publish RPC, and retries it if that cannot duplicate them.
func (b *batch) sendRequest(
	conns *connManager, dest destination, encodedMessages []byte,
) ([]*leatv1.PublishResult, error) {
	header := leatv1.PublishRequest{Topic: dest.topic, Channel: dest.channel}
	isRetryable := isTemporaryRejection
	if dest.topic != "" {
		header.IdempotencyKey = rand.Text()
		isRetryable = isTransientError
	}
	encodedHeader, err := header.MarshalVT()
	if err != nil {
		return nil, err
	}
	var response leatv1.PublishResponse
	mayBeStored := false
	err = retryRPC(context.Background(), b.deadline, isRetryable, func(ctx context.Context) error {
		if b.waiterCount.Load() == 0 {
			return context.Canceled // every caller has received an error, and may have acted on it
		}
		request := encodedRequest{encodedHeader, encodedMessages}
		err := conns.Invoke(ctx, leatv1.BrokerService_Publish_FullMethodName, request, &response)
		rpcErr, isRPCError := errors.AsType[*Error](err)
		switch {
		case !isRPCError:
		case isTransientError(err):
			mayBeStored = mayBeStored || !isTemporaryRejection(err)
			b.lastRetryErr.Store(&err)
		case rpcErr.Reason == leatv1.ErrorReason_ERROR_REASON_TOPIC_FULL:
			rpcErr.Divisible = !mayBeStored && b.isSinglePartition(ctx, conns, dest.topic)
		case errors.Is(err, ErrInvalid):
			rpcErr.Divisible = rpcErr.Reason != leatv1.ErrorReason_ERROR_REASON_INVALID_NAME
		}
		return err
	})
	return response.GetResults(), err
}

// isSinglePartition reports whether all messages are known to map to one partition, which makes
// the request atomic.
func (b *batch) isSinglePartition(ctx context.Context, conns *connManager, topic string) bool {
	if !b.hasKeys {
		return true // the request's idempotency key selects the partition
	}
	response, _ := leatv1.NewAdminServiceClient(conns).GetTopic(ctx, &leatv1.GetTopicRequest{Topic: topic})
	return response.GetTopic().GetConfig().GetPartitions() == 1
}

func (b *batch) getFirstAsyncError() error {
	for i, err := range b.itemErrors {
		if err != nil && b.items[i].isAsync {
			return err
		}
	}
	return nil
}

func (b *batch) markDone() {
	b.body = nil // a Receipt may retain the batch
	close(b.done)
}

// waitUntilDone returns true once the batch is done, or false if ctx is done first.
func (b *batch) waitUntilDone(ctx context.Context) bool {
	select {
	case <-b.done:
		return true
	default:
	}
	select {
	case <-b.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// addRetryCause wraps ctxErr together with the error that caused the last retry, if any.
func (b *batch) addRetryCause(ctxErr error) error {
	if retryErr := b.lastRetryErr.Load(); retryErr != nil {
		return fmt.Errorf("%w: %w", ctxErr, *retryErr)
	}
	return ctxErr
}

func (h itemHandle) getError() error {
	if h.batch.itemErrors == nil {
		return nil
	}
	return h.batch.itemErrors[h.itemIndex]
}

// getResult returns the result of the item's message at messageIndex. The broker marks every message
// of a retried request as a duplicate, so that flag is reported only if hasIdempotencyKey is true.
func (h itemHandle) getResult(messageIndex int, hasIdempotencyKey bool) Result {
	result := h.batch.results[h.batch.items[h.itemIndex].firstMessageIndex+messageIndex]
	return Result{ID: result.GetId(), Duplicate: hasIdempotencyKey && result.GetDuplicate()}
}
