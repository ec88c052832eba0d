package client

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// maxTokenCount is the broker's limit on the tokens of one RPC, and on a stream's in-flight deliveries.
const maxTokenCount = 10_000

// Subscribe joins a group and calls handler for the messages delivered to this subscriber. It
// reconnects indefinitely, and blocks until ctx is done, the client is closed, or the broker returns
// a permanent error. It then waits for the running handlers, settles their messages, and releases
// the buffered ones without counting an attempt. It returns nil after a clean shutdown.
//
// A message that no handler has started within 2 s is released, so that other subscribers can
// process it.
func (c *Client) Subscribe(ctx context.Context, topic, group string, handler Handler, opts ...ReadOption) error {
	return c.SubscribeBatch(ctx, topic, group, 1, func(ctx context.Context, messages []*Message) error {
		return handler(messages[0].TraceContext(ctx), messages[0])
	}, opts...)
}

// SubscribeBatch is like Subscribe, but passes handler up to batchSize buffered messages at once. It
// does not wait for a batch to fill.
func (c *Client) SubscribeBatch(
	ctx context.Context, topic, group string, batchSize int, handler BatchHandler, opts ...ReadOption,
) error {
	config := newReadOptions(&leatv1.SubscribeRequest{Topic: topic, Group: group}, opts)
	switch {
	case group == "":
		return newInvalidError("group must not be empty: use Follow to read without a group")
	case config.concurrency < 1 || config.concurrency > maxTokenCount:
		return newInvalidError("concurrency must be between 1 and %d, got %d", maxTokenCount, config.concurrency)
	case batchSize < 1:
		return newInvalidError("batch size must be at least 1, got %d", batchSize)
	}
	c.mu.Lock()
	if c.ctx.Err() != nil {
		c.mu.Unlock()
		return ErrClosed
	}
	c.subscriptions.Add(1)
	c.mu.Unlock()
	defer c.subscriptions.Done()
	return newSubscription(c, config, batchSize, handler).run(ctx)
}

// subscription is the state of one Subscribe call. Its goroutines are:
//
//   - the stream reader, which appends deliveries to buffer (receive.go)
//   - the workers, which remove them, call handler and add the results to pending (worker.go)
//   - the settler, which sends pending as Ack and Nack RPCs (settle.go)
//   - the lease extender (extend.go)
//   - the buffer's validator and release timer (buffer.go)
type subscription struct {
	readOptions
	client            *Client
	logger            *slog.Logger
	handler           BatchHandler
	batchSize         int
	idleTimeout       time.Duration
	hasMessageLimit   bool
	ackTimeoutChanged chan struct{}
	validationNeeded  chan struct{}

	mu sync.Mutex

	buffer       []*delivery // received and not started, oldest first
	validatedAt  time.Time   // when validateBuffer last succeeded
	isValidating bool

	frameCount     int   // frames received that had deliveries
	remainingCount int64 // MaxMessages minus the started and buffered deliveries
	isConnected    bool
	lastActiveAt   time.Time // when the stream became ready, or the last settlements were sent
	ackTimeout     time.Duration
	notFoundErr    error     // set if an Ack or Nack on the current stream returned NOT_FOUND
	readerCond     sync.Cond // wakes waitForIdleWorker

	workers         []*worker
	idleWorkerCount int
	isInputClosed   bool      // no more deliveries will arrive
	isStopping      bool      // no more handlers may start
	workerCond      sync.Cond // wakes takeDeliveries

	pending          settlements
	isSettling       bool // settlements removed from pending are being sent
	isFlushRequested bool // send pending although a shutdown is in progress
	isFinished       bool // nothing more will be added to pending
	drainingSources  []*deliverySource
	settlerCond      sync.Cond // wakes runSettler
}

// deliverySource is a stream and the number of its deliveries that are buffered or running.
type deliverySource struct {
	stream      *stream
	activeCount int
}

// delivery is a message that is leased to this subscriber.
type delivery struct {
	message    Message
	token      string
	source     *deliverySource
	receivedAt time.Time
	extendedAt time.Time // initially receivedAt; only the lease extender accesses it
}

func newSubscription(c *Client, config readOptions, batchSize int, handler BatchHandler) *subscription {
	request := config.request
	s := &subscription{
		readOptions:       config,
		client:            c,
		logger:            c.logger.With("topic", request.GetTopic(), "group", request.GetGroup()),
		handler:           handler,
		batchSize:         batchSize,
		hasMessageLimit:   request.GetMaxMessages() > 0,
		remainingCount:    request.GetMaxMessages(),
		ackTimeoutChanged: make(chan struct{}, 1),
		validationNeeded:  make(chan struct{}, 1),
	}
	s.onReady = sync.OnceFunc(config.onReady)
	s.readerCond.L = &s.mu
	s.workerCond.L = &s.mu
	s.settlerCond.L = &s.mu
	for range s.concurrency {
		s.workers = append(s.workers, &worker{})
	}
	if request.GetMaxInFlight() == 0 {
		// The adaptive window grows only with acks, so slow handlers would otherwise stay idle.
		request.MinInFlight = int32(s.concurrency)
	}
	if idleTimeout := request.GetIdleTimeout().AsDuration(); idleTimeout > 0 {
		// The broker's idle_timeout would also elapse while every handler is busy.
		s.idleTimeout = idleTimeout
		request.IdleTimeout = nil
	}
	return s
}

func (s *subscription) run(callerCtx context.Context) error {
	shutdownCtx, startShutdown := s.client.withCancelOnClose(callerCtx)
	defer startShutdown(nil)
	// Streams, handlers and settling outlive callerCtx: if a stream closed while a handler is
	// running, the broker would redeliver its message to another subscriber.
	detachedCtx := context.WithoutCancel(callerCtx)
	streamCtx, closeStreams := context.WithCancel(detachedCtx)
	defer closeStreams()
	handlerCtx, cancelHandlers := context.WithCancel(detachedCtx)
	defer cancelHandlers()
	settleCtx, cancelSettling := context.WithCancel(detachedCtx)
	defer cancelSettling()

	var reader, workers, background sync.WaitGroup
	var streamErr, settleErr error
	reader.Go(func() {
		streamErr = s.client.readWithReconnect(streamCtx, s.request, s.readStream)
		if streamErr != nil {
			startShutdown(streamErr)
		}
		s.updateState(func() { s.isInputClosed = true })
	})
	for _, w := range s.workers {
		workers.Go(func() { s.runWorker(callerCtx, shutdownCtx, handlerCtx, w) })
	}
	workersDone := make(chan struct{})
	background.Go(func() {
		workers.Wait()
		close(workersDone)
	})
	background.Go(func() { settleErr = s.runSettler(settleCtx, shutdownCtx) })
	background.Go(func() { s.runLeaseExtender(streamCtx) })
	background.Go(func() { s.runBufferValidator(streamCtx) })
	background.Go(func() { s.runBufferReleaseTimer(streamCtx) })
	if s.idleTimeout > 0 {
		background.Go(func() {
			s.waitForIdleTimeout(streamCtx)
			startShutdown(nil)
		})
	}

	select {
	case <-workersDone:
	case <-shutdownCtx.Done():
	}
	if shutdownCtx.Err() != nil {
		s.updateState(func() { s.isStopping = true })
		s.waitForHandlers(workersDone, cancelHandlers)
		s.waitForQuiescence()
	}
	closeStreams()
	reader.Wait()
	s.updateState(func() {
		s.releaseBuffer()
		s.isFinished = true
	})
	defer time.AfterFunc(finalSettleTimeout, cancelSettling).Stop()
	background.Wait()
	return cmp.Or(streamErr, settleErr)
}

// updateState calls update with s.mu held, and wakes every goroutine that waits for a state change.
func (s *subscription) updateState(update func()) {
	s.mu.Lock()
	update()
	s.mu.Unlock()
	s.workerCond.Broadcast()
	s.settlerCond.Signal()
	s.readerCond.Signal()
}

// notify sends on a wake-up channel without blocking.
func notify(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
