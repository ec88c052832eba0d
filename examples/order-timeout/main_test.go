package main

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRunLogsEachScenarioInOrder(t *testing.T) {
	const (
		paymentTimeout = 2 * time.Second // long enough to cancel a timer on a loaded machine
		minBackoff     = 100 * time.Millisecond
		// Redis's clock counts whole milliseconds.
		clockResolution = time.Millisecond
	)
	var mu sync.Mutex
	var lines []string
	var loggedAt []time.Time
	require.NoError(t, run(paymentTimeout, minBackoff, func(format string, args ...any) {
		mu.Lock()
		defer mu.Unlock()
		lines = append(lines, fmt.Sprintf(format, args...))
		loggedAt = append(loggedAt, time.Now())
	}))

	require.Equal(t, []string{
		"order-1 is placed",
		"order-1 is paid",
		"order-1: timer cancelled",
		"order-1 is already paid, and needs no timer",
		"order-2 is placed",
		"order-2 is closed",
		"order-3 is placed",
		"order-3 is paid",
		"order-3: timer ignored, because the order is paid",
		"order-3: no timer to cancel",
		"order-4 is placed",
		"order-4: attempt 1 to close the order failed",
		"order-4: attempt 2 to close the order failed",
		"order-4: attempt 3 to close the order failed",
		"order-4: attempt 4 to close the order failed",
		"order-4: timer is a dead letter: the warehouse is unavailable",
		"the warehouse is available again; redriving the dead letters",
		"order-4 is closed",
	}, lines)
	minDelayByLineIndex := map[int]time.Duration{
		5: paymentTimeout, 11: paymentTimeout, 12: minBackoff, 13: 2 * minBackoff, 14: 4 * minBackoff,
	}
	for index, minDelay := range minDelayByLineIndex {
		require.GreaterOrEqual(t, loggedAt[index].Sub(loggedAt[index-1]), minDelay-clockResolution, lines[index])
	}
}
