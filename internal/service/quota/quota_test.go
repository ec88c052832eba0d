package quota

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/leatmq/leat/internal/base/apierror"
	_ "github.com/leatmq/leat/internal/testutil/rapidseed"
)

func TestChargeEnforcesPublishRateForAnyBatchSize(t *testing.T) {
	const seconds = 20
	rapid.Check(t, func(t *rapid.T) {
		limits := Limits{PublishRate: rapid.IntRange(1, 100).Draw(t, "rate")}
		cost := Cost{MessageCount: rapid.IntRange(1, 500).Draw(t, "batchSize")}
		rapid.SyncTest(t, func(t *rapid.T) {
			limiter := NewLimiter()
			admittedCount := 0
			for startTime := time.Now(); time.Since(startTime) < seconds*time.Second; {
				if _, err := limiter.Charge("caller", limits, cost); err == nil {
					admittedCount += cost.MessageCount
					continue
				}
				time.Sleep(100 * time.Millisecond)
				limiter.RemoveIdleCallers()
			}
			require.GreaterOrEqual(t, admittedCount, limits.PublishRate*seconds)
			require.LessOrEqual(t, admittedCount, limits.PublishRate*(seconds+1)+cost.MessageCount)
		})
	})
}

func TestRefundMessagesReversesOnlyItsOwnCharge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, limits := NewLimiter(), Limits{PublishRate: 10}
		_, err := limiter.Charge("caller", limits, Cost{MessageCount: 9})
		require.NoError(t, err)
		charge, err := limiter.Charge("caller", limits, Cost{MessageCount: 1000})
		require.NoError(t, err)

		charge.RefundMessages()
		_, err = limiter.Charge("caller", limits, Cost{MessageCount: 1})
		require.NoError(t, err)
		_, err = limiter.Charge("caller", limits, Cost{MessageCount: 1})
		require.ErrorIs(t, err, apierror.RateLimited)
	})
}
