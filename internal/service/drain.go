package service

import (
	"context"
	"sync"

	"github.com/leatmq/leat/internal/base/apierror"
)

var errDraining = apierror.Draining.Errorf("the broker is draining: reconnect, to another broker if there is one")

// drainer tracks the open streams for a graceful shutdown.
type drainer struct {
	// started is done once the drain has started.
	started     context.Context
	markStarted context.CancelFunc
	// finished is done once every stream has ended or the drain has timed out.
	finished     context.Context
	markFinished context.CancelFunc

	// mu orders addStream before or after the start of the drain.
	mu      sync.Mutex
	streams sync.WaitGroup
}

func newDrainer() *drainer {
	d := new(drainer)
	d.started, d.markStarted = context.WithCancel(context.Background())
	d.finished, d.markFinished = context.WithCancel(context.Background())
	return d
}

func (d *drainer) hasStarted() bool { return d.started.Err() != nil }

// addStream registers a stream, or returns errDraining. Call removeStream when the stream ends.
func (d *drainer) addStream() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hasStarted() {
		return errDraining
	}
	d.streams.Add(1)
	return nil
}

func (d *drainer) removeStream() { d.streams.Done() }

// Drain sends NOTICE_DRAIN on every stream, and rejects new streams and Pull calls. It returns when every stream has
// settled its deliveries and ended, or ctx is done. Other calls keep working.
func (s *Service) Drain(ctx context.Context) {
	d := s.drainer
	d.mu.Lock()
	d.markStarted()
	d.mu.Unlock()
	defer d.markFinished()
	go func() {
		// A stream that is blocked in send ends when its transport stops.
		d.streams.Wait()
		d.markFinished()
	}()
	select {
	case <-d.finished.Done():
	case <-ctx.Done():
	}
}
