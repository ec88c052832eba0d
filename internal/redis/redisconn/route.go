package redisconn

import (
	"context"
	"errors"
	"strings"
	"time"
)

const (
	// The delay between two attempts doubles from minRetryDelay to maxRetryDelay.
	minRetryDelay = 2 * time.Millisecond
	maxRetryDelay = 100 * time.Millisecond
	// maxRedirects limits the redirects that are followed without a delay. Two nodes can redirect to each other
	// while a slot changes its owner.
	maxRedirects = 2
)

// sendFunc makes one attempt on n. If asking is true, it must send ASKING before each command.
type sendFunc func(n *node, asking bool) error

// route runs send on the primary of key. It follows redirects and retries transient errors. Unless idempotent is
// true, it retries only if Redis did not execute the command.
func (c *Conn) route(ctx context.Context, key string, idempotent bool, send sendFunc) error {
	n := c.getPrimary(key)
	asking := false
	retryDelay := minRetryDelay
	redirectCount := 0
	var firstFailureAt time.Time
	for {
		if (n.unreachable.Load() && !n.demoted.Load()) || c.closed.Load() {
			return n.newUnreachableError()
		}
		err := send(n, asking)
		if err == nil {
			return nil
		}
		if err := checkDeadline(ctx); err != nil {
			return err
		}

		code, message := parseRejection(err)
		switch {
		case code == "MOVED" || code == "ASK":
			asking = code == "ASK"
			if !asking {
				c.refreshSignal.notify()
			}
			redirectCount++
			if redirectCount <= maxRedirects {
				_, addr, _ := strings.Cut(message, " ")
				n = c.getOrCreateNode(normalizeAddr(addr, n.addr))
				continue
			}
		case code == "TRYAGAIN" || code == "BUSY" || errors.Is(err, errPrimaryUnconfirmed):
		case isTransientCode(code) || isUnsent(err):
			n.RequestHealthCheck()
		case isConnectionError(err) || errors.Is(err, errPrimaryReplaced):
			n.RequestHealthCheck()
			// If a full disk made Redis exit, resending the command would make it exit again.
			if diskErr := c.checkDiskFullAfterDisconnect(ctx); diskErr != nil {
				return diskErr
			}
			if !idempotent {
				return toAPIError(err)
			}
		default:
			if code == "MISCONF" {
				n.RequestHealthCheck()
			}
			return toAPIError(err)
		}

		if firstFailureAt.IsZero() {
			firstFailureAt = time.Now()
		}
		if _, hasDeadline := ctx.Deadline(); !hasDeadline && time.Since(firstFailureAt) > commandTimeout {
			return toAPIError(err)
		}
		if !sleep(ctx, retryDelay, nil) {
			return ctx.Err()
		}
		retryDelay = min(2*retryDelay, maxRetryDelay)
		n = c.getPrimary(key)
		asking = false
		redirectCount = 0
	}
}

// checkDeadline is ctx.Err, except that it reports a passed deadline before the timer of ctx has fired. A socket
// with the same deadline can time out first.
func checkDeadline(ctx context.Context) error {
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
