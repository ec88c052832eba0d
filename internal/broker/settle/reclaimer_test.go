package settle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/storetest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestReclaimerFailsExpiredLeaseWithoutSubscriber(t *testing.T) {
	f := newFixture(t, &leatv1.GroupConfig{MaxAttempts: new(int32(1))})
	reclaimer := NewReclaimer(f.settler, f.Log)
	f.LeaseMessages(f.group, 1, time.Millisecond)
	f.LeaseMessages(f.group, 1, time.Hour)
	wait.Until(t, "the next expiry is that of the longer lease", func() bool {
		next, err := reclaimer.runOnce(t.Context(), f.group)
		require.NoError(t, err)
		return time.Until(next.At) > time.Minute
	})
	letters, err := f.Store.ListDeadLetters(t.Context(), f.group, 0, 10)
	require.NoError(t, err)
	require.Len(t, letters, 1)
	require.Equal(t, `ack_timeout passed while subscriber "worker" had the message`, letters[0].Reason)
	require.EqualValues(t, 1, f.GetGroupStats(f.group).GetInFlight())
}

func TestReclaimerKeepsLastAttemptOfSharedDelivery(t *testing.T) {
	f := newFixture(t, &leatv1.GroupConfig{MaxAttempts: new(int32(1))})
	f.LeaseMessages(f.group, 2, time.Millisecond)
	wait.UntilEqual(t, 0, func() int64 {
		_, err := NewReclaimer(f.settler, f.Log).runOnce(t.Context(), f.group)
		require.NoError(t, err)
		return f.GetGroupStats(f.group).GetInFlight()
	})
	require.Zero(t, f.GetGroupStats(f.group).GetDead())
	require.EqualValues(t, 1, f.LeaseMessages(f.group, 1, time.Hour)[0].Attempt)
}

func TestReclaimerIgnoresDeletedTopic(t *testing.T) {
	f := newFixture(t, &leatv1.GroupConfig{})
	require.NoError(t, f.Catalog.DeleteTopic(t.Context(), storetest.TopicName))
	next, err := NewReclaimer(f.settler, f.Log).runOnce(t.Context(), f.group)
	require.NoError(t, err)
	require.Zero(t, next)
}
