package client

import (
	"context"
	"slices"
	"sync"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// destination is a topic or a channel.
type destination struct{ topic, channel string }

// publisher batches publishes. Each destination has one RPC in flight, which preserves the order.
// The messages enqueued during that RPC form the next batch, so there is no batching delay.
type publisher struct {
	conns            *connManager
	retryTimeout     time.Duration
	maxBufferedBytes int

	mu            sync.Mutex
	queues        map[destination]*batchQueue // non-empty queues, each with one sending goroutine
	bufferedBytes int
	capacityFreed chan struct{} // closed when bufferedBytes decreases; nil without waiters
	firstAsyncErr error         // since the last flush
	isClosed      bool
	senders       sync.WaitGroup
}

// batchQueue is a destination's unfinished batches, oldest first.
type batchQueue struct{ batches []*batch }

func (q *batchQueue) getLastBatch() *batch { return q.batches[len(q.batches)-1] }

func newPublisher(conns *connManager, config options) *publisher {
	return &publisher{
		conns:            conns,
		retryTimeout:     config.retryTimeout,
		maxBufferedBytes: config.publishBufferBytes,
		queues:           map[destination]*batchQueue{},
	}
}

func (p *publisher) publishAndWait(ctx context.Context, dest destination, messages []Message) (itemHandle, error) {
	handle, err := p.enqueueMessages(ctx, dest, messages, false)
	if err != nil {
		return handle, err
	}
	if !handle.batch.waitUntilDone(ctx) {
		handle.batch.waiterCount.Add(-1)
		return handle, handle.batch.addRetryCause(ctx.Err())
	}
	return handle, handle.getError()
}

// enqueueMessages adds messages to the last batch of dest, as one batchItem.
func (p *publisher) enqueueMessages(
	ctx context.Context, dest destination, messages []Message, isAsync bool,
) (itemHandle, error) {
	var singleMessage [1]leatv1.Message // avoids a heap allocation
	protoMessages := singleMessage[:]
	if len(messages) > 1 {
		protoMessages = make([]leatv1.Message, len(messages))
	}
	byteCount := 0
	err := ctx.Err()
	for i := 0; i < len(messages) && err == nil; i++ {
		err = messages[i].toProto(ctx, dest, &protoMessages[i])
		byteCount += protoMessages[i].SizeVT() + maxFramingBytes
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		err = p.waitForCapacity(ctx)
	}
	if err != nil {
		if isAsync && p.firstAsyncErr == nil {
			p.firstAsyncErr = err
		}
		return itemHandle{}, err
	}
	b := p.getOrCreateBatch(dest, len(protoMessages), byteCount)
	previousBytes := b.getBufferedBytes()
	handle := b.addItem(protoMessages, isAsync)
	p.bufferedBytes += b.getBufferedBytes() - previousBytes
	return handle, nil
}

// waitForCapacity blocks while the publish buffer is full. It is called and returns with p.mu held.
func (p *publisher) waitForCapacity(ctx context.Context) error {
	for p.bufferedBytes >= p.maxBufferedBytes && !p.isClosed {
		if p.capacityFreed == nil {
			p.capacityFreed = make(chan struct{})
		}
		capacityFreed := p.capacityFreed
		p.mu.Unlock()
		select {
		case <-capacityFreed:
		case <-ctx.Done():
		}
		p.mu.Lock()
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if p.isClosed {
		return ErrClosed
	}
	return nil
}

// getOrCreateBatch returns a batch of dest with capacity for messageCount messages of byteCount
// bytes in total. p.mu must be held.
func (p *publisher) getOrCreateBatch(dest destination, messageCount, byteCount int) *batch {
	capacity := byteCount
	queue := p.queues[dest]
	if queue == nil {
		queue = &batchQueue{}
		p.queues[dest] = queue
		p.senders.Go(func() { p.sendBatches(dest, queue) })
	} else {
		lastBatch := queue.getLastBatch()
		if lastBatch.canAdd(messageCount, byteCount) {
			return lastBatch
		}
		// At a steady publish rate, the new batch grows to about the size of the last one.
		capacity = max(byteCount, min(len(lastBatch.body)+byteCount, maxBatchBytes))
	}
	b := newBatch(capacity, time.Now().Add(p.retryTimeout))
	queue.batches = append(queue.batches, b)
	return b
}

// sendBatches sends the batches of queue in order, and returns when it is empty.
func (p *publisher) sendBatches(dest destination, queue *batchQueue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(queue.batches) > 0 {
		b := queue.batches[0]
		b.isSealed = true
		p.mu.Unlock()
		_ = b.sendItems(p.conns, dest, 0, len(b.items)) // the error is also in b.itemErrors
		p.mu.Lock()

		queue.batches = slices.Delete(queue.batches, 0, 1)
		p.bufferedBytes -= b.getBufferedBytes()
		if p.firstAsyncErr == nil {
			p.firstAsyncErr = b.getFirstAsyncError()
		}
		b.markDone()
		if p.capacityFreed != nil {
			close(p.capacityFreed)
			p.capacityFreed = nil
		}
	}
	delete(p.queues, dest)
}

func (p *publisher) flush(ctx context.Context) error {
	p.mu.Lock()
	lastBatches := make([]*batch, 0, len(p.queues))
	for _, queue := range p.queues {
		lastBatches = append(lastBatches, queue.getLastBatch())
	}
	p.mu.Unlock()
	for _, b := range lastBatches {
		if !b.waitUntilDone(ctx) {
			return ctx.Err()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.firstAsyncErr
	p.firstAsyncErr = nil
	return err
}

func (p *publisher) close() error {
	p.mu.Lock()
	p.isClosed = true
	p.mu.Unlock()
	p.senders.Wait()
	return p.flush(context.Background())
}
