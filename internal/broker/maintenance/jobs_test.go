package maintenance

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/storetest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

type fixture struct {
	*storetest.Fixture
	trimmer *Trimmer
	group   *store.Group
}

func newFixture(t *testing.T, config *leatv1.TopicConfig) *fixture {
	t.Parallel()
	f := &fixture{Fixture: storetest.Start(t, redistest.Options{})}
	expirer := NewExpirer(f.Store, f.Catalog, f.Log)
	f.trimmer = NewTrimmer(f.Store, f.Catalog, NewPromoter(f.Store, f.Log), expirer, f.Log)
	f.ConfigureTopic(config)
	f.group = f.ConfigureGroup(&leatv1.GroupConfig{}).Partitions[0]
	return f
}

// appendAckedAndUnread stores two messages, of which the group has acknowledged the first.
func (f *fixture) appendAckedAndUnread() {
	f.AppendMessages(f.group.Partition, &leatv1.Message{Text: "acked"}, &leatv1.Message{Text: "unread"})
	_, err := f.Store.CompleteMessages(f.T.Context(), f.group, store.Acked, f.LeaseMessages(f.group, 1, time.Hour))
	require.NoError(f.T, err)
}

func (f *fixture) getMessageCount() int64 {
	return f.GetPartitionStats(f.group.Partition).GetMessages()
}

func TestPromoterPromotesOnlyDueMessages(t *testing.T) {
	f := newFixture(t, &leatv1.TopicConfig{})
	var write store.Write
	for _, delay := range []time.Duration{time.Millisecond, time.Hour} {
		write.Delayed = append(write.Delayed, store.DelayedMessage{
			Fields: f.group.Format.EncodeDelayed(ident.Normal, &leatv1.Message{Text: "delayed"}),
			TimeMs: uint64(delay.Milliseconds()), IsRelative: true, Priority: ident.Normal,
		})
	}
	f.StoreWrite(f.group.Partition, &write)
	wait.Until(t, "the next due time is that of the later message", func() bool {
		next, err := f.trimmer.promoter.runOnce(t.Context(), f.group.Partition)
		require.NoError(t, err)
		return time.Until(next.At) > time.Minute
	})
	require.EqualValues(t, 1, f.GetGroupStats(f.group).GetReady())
	require.EqualValues(t, 1, f.GetPartitionStats(f.group.Partition).GetScheduled())
}

func TestTrimmerUsesCurrentHistoryAndKeepsUnreadEntries(t *testing.T) {
	f := newFixture(t, &leatv1.TopicConfig{History: durationpb.New(0)})
	f.appendAckedAndUnread()
	trimAndCount := func() int64 {
		_, err := f.trimmer.runOnce(t.Context(), f.group.Partition)
		require.NoError(t, err)
		return f.getMessageCount()
	}
	f.ConfigureTopic(&leatv1.TopicConfig{History: durationpb.New(time.Hour)})
	require.EqualValues(t, 2, trimAndCount())
	f.ConfigureTopic(&leatv1.TopicConfig{History: durationpb.New(0)})
	wait.UntilEqual(t, 1, trimAndCount)

	require.NoError(t, f.Catalog.DeleteTopic(t.Context(), storetest.TopicName))
	_, err := f.trimmer.runOnce(t.Context(), f.group.Partition)
	require.ErrorIs(t, err, store.ErrStale)
}

func TestEvictHistoryKeepsConfiguredHistory(t *testing.T) {
	for name, test := range map[string]struct {
		history       *durationpb.Duration
		expectedCount int64
	}{"default": {nil, 1}, "configured": {durationpb.New(time.Hour), 2}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, &leatv1.TopicConfig{History: test.history})
			f.appendAckedAndUnread()
			hasEvicted, err := f.trimmer.EvictHistory(t.Context())
			require.NoError(t, err)
			require.True(t, hasEvicted)
			require.Equal(t, test.expectedCount, f.getMessageCount())
		})
	}
}

func TestExpirerDeletesOnlyExpiredMessages(t *testing.T) {
	f := newFixture(t, &leatv1.TopicConfig{})
	f.AppendMessages(f.group.Partition,
		&leatv1.Message{Text: "no ttl"},
		&leatv1.Message{Text: "expired", Ttl: durationpb.New(time.Millisecond)},
		&leatv1.Message{Text: "unexpired", Ttl: durationpb.New(time.Hour)})
	wait.UntilEqual(t, 2, func() int64 {
		_, err := f.trimmer.expirer.runOnce(t.Context(), f.group.Partition)
		require.NoError(t, err)
		return f.getMessageCount()
	})
	f.LeaseMessages(f.group, 2, time.Hour)
	require.EqualValues(t, 1, f.GetGroupStats(f.group).GetExpired())
}

func TestSweeperSchedulesEveryTarget(t *testing.T) {
	f := newFixture(t, &leatv1.TopicConfig{Partitions: new(int32(3))})
	groupScheduler := NewScheduler("test", func(context.Context, *store.Group) (store.Due, error) {
		return store.Due{}, nil
	}, f.Log)
	require.NoError(t, NewPartitionSweeper(f.Catalog, f.trimmer.Scheduler, f.Log).runOnce(t.Context()))
	require.NoError(t, NewGroupSweeper(f.Catalog, groupScheduler, f.Log).runOnce(t.Context()))
	require.Len(t, f.trimmer.tasks, 3)
	require.Len(t, groupScheduler.tasks, 3)
	storetest.RunTask(t, f.trimmer.Run)
	storetest.RunTask(t, groupScheduler.Run)
}
