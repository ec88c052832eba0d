package settle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store"
)

func newGroupConfig(maxAttempts int32, minBackoff time.Duration) *leatv1.GroupConfig {
	return &leatv1.GroupConfig{
		MaxAttempts: &maxAttempts, MinBackoff: durationpb.New(minBackoff), MaxBackoff: durationpb.New(5 * time.Minute),
	}
}

func TestComputeBackoffDoublesWithJitterUpToMaxBackoff(t *testing.T) {
	config := newGroupConfig(10, time.Second)
	for attempt, minDelay := range map[int32]time.Duration{1: time.Second, 2: 2 * time.Second, 8: 128 * time.Second} {
		require.GreaterOrEqual(t, computeBackoff(config, attempt), minDelay)
		require.LessOrEqual(t, computeBackoff(config, attempt), minDelay+minDelay/5)
	}
	require.Equal(t, 5*time.Minute, computeBackoff(config, 1<<31-1))
}

func TestDecideAfterExpiry(t *testing.T) {
	for name, test := range map[string]struct {
		maxAttempts, attempt int32
		expiryCount          int
		isolation            store.IsolationLevel
		wasOnlyDelivery      bool
		expected             store.RetryDecision
	}{
		"first expiry": {
			maxAttempts: 10, attempt: 1, wasOnlyDelivery: true, expected: store.RetryDecision{Attempts: 1},
		},
		"second expiry": {
			maxAttempts: 10, attempt: 2, expiryCount: 1,
			expected: store.RetryDecision{Attempts: 2, Isolation: store.PoisonCandidate},
		},
		"before the last attempt": {
			maxAttempts: 2, attempt: 1, expected: store.RetryDecision{Attempts: 1, Isolation: store.PoisonCandidate},
		},
		"shared last attempt": {
			maxAttempts: 2, attempt: 2, expected: store.RetryDecision{Attempts: 1, Isolation: store.PoisonCandidate},
		},
		"shared last attempt of a candidate": {
			maxAttempts: 2, attempt: 2, expiryCount: 1, isolation: store.PoisonCandidate,
			expected: store.RetryDecision{Attempts: 1, Isolation: store.Isolated},
		},
		"isolated last attempt": {
			maxAttempts: 2, attempt: 2, expiryCount: 2, isolation: store.Isolated, wasOnlyDelivery: true,
			expected: store.RetryDecision{Attempts: 2, Isolation: store.Isolated, IsDead: true},
		},
	} {
		lease := store.ExpiredLease{
			Token: ident.Token{Attempt: test.attempt}, EarlierExpiryCount: test.expiryCount, Isolation: test.isolation,
		}
		actual := decideAfterExpiry(newGroupConfig(test.maxAttempts, 0), lease, test.wasOnlyDelivery)
		require.Equal(t, test.expected, actual, name)
	}
}

func TestDecideAfterExpiryAddsBackoffFromSecondExpiry(t *testing.T) {
	config, lease := newGroupConfig(10, time.Second), store.ExpiredLease{Token: ident.Token{Attempt: 2}}
	require.Zero(t, decideAfterExpiry(config, lease, true).Delay)
	lease.EarlierExpiryCount = 1
	require.Positive(t, decideAfterExpiry(config, lease, true).Delay)
}
