// Package throttle limits how often a repeating background failure is logged. It imports nothing of the broker.
package throttle

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

const logInterval = 30 * time.Second

// Logger logs at most one warning every 30 seconds. It is safe for concurrent use.
type Logger struct {
	log     *slog.Logger
	limiter rate.Sometimes
}

// NewLogger returns a Logger that writes to log.
func NewLogger(log *slog.Logger) *Logger {
	return &Logger{log: log, limiter: rate.Sometimes{Interval: logInterval}}
}

// Warn logs err with the attributes in args. It ignores the error of a cancelled context, which ends work on purpose.
func (l *Logger) Warn(ctx context.Context, message string, err error, args ...any) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	l.limiter.Do(func() { l.log.WarnContext(ctx, message, append(args, "error", err)...) })
}
