package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// worker runs one handler at a time. To avoid an allocation per message, it reuses ctx until that is
// cancelled.
type worker struct {
	running []*delivery
	ctx     context.Context
	cancel  context.CancelCauseFunc
}

// runWorker handles deliveries until shutdownCtx is done or no more will arrive. The handlers'
// contexts derive from handlerCtx. callerCtx is the context that was passed to Subscribe.
func (s *subscription) runWorker(callerCtx, shutdownCtx, handlerCtx context.Context, w *worker) {
	var messages []*Message
	for s.takeDeliveries(shutdownCtx, handlerCtx, w) {
		for _, d := range w.running {
			messages = append(messages, &d.message)
		}
		err := s.callHandler(w.ctx, messages)
		// A handler may use callerCtx instead of its own context, and then fails at shutdown.
		wasCancelled := err != nil && (w.ctx.Err() != nil || isCausedByContext(callerCtx, err))
		s.recordResult(w, err, wasCancelled)
		clear(messages)
		messages = messages[:0]
	}
}

// isCausedByContext reports whether ctx is done and err wraps its error or its cause.
func isCausedByContext(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
}

// takeDeliveries waits for buffered deliveries and moves them to w.running. It returns false if the
// worker must stop.
func (s *subscription) takeDeliveries(shutdownCtx, handlerCtx context.Context, w *worker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.isStopping && !s.canStartDelivery() {
		if s.isInputClosed && len(s.buffer) == 0 {
			return false
		}
		s.idleWorkerCount++
		s.readerCond.Signal()
		s.workerCond.Wait()
		s.idleWorkerCount--
	}
	if shutdownCtx.Err() != nil {
		return false
	}
	count := min(len(s.buffer), s.batchSize)
	w.running = append(w.running, s.buffer[:count]...)
	clear(s.buffer[:count])
	s.buffer = s.buffer[count:]
	if w.ctx == nil || w.ctx.Err() != nil {
		w.ctx, w.cancel = context.WithCancelCause(handlerCtx)
	}
	return true
}

// callHandler calls the handler, and converts a panic to a failed attempt.
func (s *subscription) callHandler(ctx context.Context, messages []*Message) (err error) {
	defer func() {
		if value := recover(); value != nil {
			s.logger.Error("leat: handler panicked", "panic", value, "stack", string(debug.Stack()))
			err = &nackError{cause: fmt.Errorf("panic: %v", value)}
		}
	}()
	return s.handler(ctx, messages)
}

// recordResult queues the ack or nack of w.running for the handler's result err.
func (s *subscription) recordResult(w *worker, err error, wasCancelled bool) {
	var params nackParams
	if err != nil {
		params = getNackParams(err, wasCancelled)
	}
	s.mu.Lock()
	for _, d := range w.running {
		if err == nil {
			s.pending.addAck(d)
		} else {
			s.pending.addNack(d, params)
		}
	}
	clear(w.running)
	w.running = w.running[:0]
	s.mu.Unlock()
	s.settlerCond.Signal()
}
