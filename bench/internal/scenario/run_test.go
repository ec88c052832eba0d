package scenario

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/bench/internal/driver"
	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
)

var (
	defaultSpec  = load.Spec{MessageCount: 100, TimeLimit: time.Second}
	lockstepSpec = load.Spec{MessageCount: 100, TimeLimit: time.Minute, Lockstep: true}
)

// measureInMemoryQueue runs MeasureEndToEnd with a fake clock on an in-memory queue, which drops each
// payload for which shouldDeliver returns false.
func measureInMemoryQueue(
	t *testing.T, spec load.Spec, shouldDeliver func(payload []byte) bool,
) (metrics Metrics, err error) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		queue := make(chan []byte, spec.MessageCount)
		queueDriver := &driver.Driver{
			Publish: func(_ context.Context, _, _ int, batch []load.Message) error {
				queue <- batch[0].Data
				return nil
			},
			Subscribe: func(ctx context.Context, slot driver.SubscriberSlot) (func() error, error) {
				return func() error {
					for {
						select {
						case <-ctx.Done():
							return nil
						case payload := <-queue:
							if shouldDeliver(payload) {
								slot.Checker.CheckDelivery(load.Delivery{Data: payload})
							}
						}
					}
				}, nil
			},
		}
		open := func(context.Context, *environment.Environment) (*driver.Driver, error) { return queueDriver, nil }
		metrics, err = Scenario(MeasureEndToEnd).Measure(t.Context(), environment.Binaries{}, open, spec.Scale(1))
	})
	return metrics, err
}

func deliverAfter100ms([]byte) bool {
	time.Sleep(100 * time.Millisecond)
	return true
}

func TestMeasureFailsOnLostOrCorruptedMessage(t *testing.T) {
	isLast := func(payload []byte) bool { return bytes.Contains(payload, []byte(`"n":"00000063"`)) }
	_, err := measureInMemoryQueue(t, defaultSpec, func(payload []byte) bool { return !isLast(payload) })
	assert.ErrorContains(t, err, "1 of 100 deliveries are missing")

	_, err = measureInMemoryQueue(t, defaultSpec, func(payload []byte) bool {
		if isLast(payload) {
			payload[30] ^= 1
		}
		return true
	})
	assert.ErrorContains(t, err, "message 99 is corrupted")

	_, err = measureInMemoryQueue(t, lockstepSpec, func([]byte) bool { return false })
	assert.ErrorContains(t, err, "no delivery within 20s")
}

func TestMeasureReportsRateOfIncompleteRun(t *testing.T) {
	metrics, err := measureInMemoryQueue(t, defaultSpec, deliverAfter100ms)
	require.NoError(t, err)
	assert.Positive(t, metrics[UndeliveredCount])
	assert.InDelta(t, 10, metrics[Throughput], 0.1)
}

func TestMeasureWithLockstepQueuesOneMessageAtATime(t *testing.T) {
	metrics, err := measureInMemoryQueue(t, lockstepSpec, deliverAfter100ms)
	require.NoError(t, err)
	assert.EqualValues(t, 100, metrics[DeliveredCount])
	assert.InDelta(t, 100, metrics[LatencyP99], 0.001, "a queued message would add 100 ms")
	assert.InDelta(t, 10, metrics[Throughput], 0.01)
}
