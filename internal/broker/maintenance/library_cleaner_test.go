package maintenance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/storetest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func (f *fixture) listLibraries() (names []string) {
	libraries, err := f.Redis.Client().FunctionList(f.T.Context(), redis.FunctionListQuery{}).Result()
	require.NoError(f.T, err)
	for _, library := range libraries {
		names = append(names, library.Name)
	}
	slices.Sort(names)
	return names
}

func TestLibraryCleanerDeletesOnlyUnusedLeatLibraries(t *testing.T) {
	f := newFixture(t, &leatv1.TopicConfig{})
	const brokersKey, otherBrokerID = "leat:{leat}:brokers", "XXXXXXXX.used"
	client, ownLibrary := f.Redis.Client(), f.listLibraries()[0]
	for _, name := range []string{"foreign", "leat_unused", "leat_used"} {
		source := fmt.Sprintf("#!lua name=%s\nredis.register_function('%[1]s_run', function() end)", name)
		require.NoError(t, client.FunctionLoad(t.Context(), source).Err())
	}
	heartbeat := redis.Z{Score: float64(time.Now().Add(time.Hour).UnixMilli()), Member: otherBrokerID}
	require.NoError(t, client.ZAdd(t.Context(), brokersKey, heartbeat).Err())
	cleaner := NewLibraryCleaner(f.Store, f.Log)
	require.False(t, cleaner.runOnce(t.Context()), "a broker that has just started does not know the live brokers")
	require.Len(t, f.listLibraries(), 4)

	storetest.RunTask(t, f.Store.Run)
	storetest.RunTask(t, cleaner.Run)
	wait.UntilEqual(t, []string{"foreign", ownLibrary, "leat_used"}, f.listLibraries)
	require.True(t, cleaner.runOnce(t.Context()))
	require.Contains(t, f.listLibraries(), "leat_used")
	require.NoError(t, client.ZRem(t.Context(), brokersKey, otherBrokerID).Err())
	wait.UntilEqual(t, []string{"foreign", ownLibrary}, f.listLibraries)
}

func TestLibraryIsReloadedAfterFunctionFlush(t *testing.T) {
	f := newFixture(t, &leatv1.TopicConfig{})
	expected := f.listLibraries()
	require.NoError(t, f.Redis.Client().FunctionFlush(t.Context()).Err())
	f.AppendMessages(f.group.Partition, &leatv1.Message{Text: "after the flush"})
	require.EqualValues(t, 1, f.getMessageCount())
	require.Equal(t, expected, f.listLibraries())
}
