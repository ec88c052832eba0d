package redisconn

import (
	"context"
	"time"
)

// signal wakes one goroutine. Notifications that arrive before it wakes are coalesced.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// sleep waits for duration, or until wakeUp (which may be nil) is notified. It returns false if ctx has ended.
func sleep(ctx context.Context, duration time.Duration, wakeUp signal) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-wakeUp:
	}
	return ctx.Err() == nil
}
