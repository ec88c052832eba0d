package catalog

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestGetGroupCreatesOneIncarnationWhenBrokersRace(t *testing.T) {
	f := newFixture(t, defaultOptions)
	brokers := []*fixture{f, f.newPeer(), f.newPeer()}
	for round := range 10 {
		topic := fmt.Sprint("topic", round)
		groups := make([]*Group, 2*len(brokers))
		var callers errgroup.Group
		for i := range groups {
			callers.Go(func() (err error) {
				broker := brokers[i%len(brokers)]
				groups[i], err = broker.GetGroup(t.Context(), topic, "g", CreateIfMissing, store.Latest)
				return err
			})
		}
		require.NoError(t, callers.Wait())
		for _, group := range groups {
			require.True(t, group.HasSameUID(groups[0]))
			require.False(t, group.hasPendingStart())
			require.True(t, f.hasState(group))
		}
	}
}

func TestConfigureGroupKeepsConcurrentChangesToDifferentFields(t *testing.T) {
	f := newFixture(t, defaultOptions)
	var callers errgroup.Group
	for _, change := range []*leatv1.GroupConfig{
		{MaxAttempts: new(int32(3))}, {Filter: new(`key == "a"`)}, {IgnoreKeys: new(true)},
	} {
		peer := f.newPeer()
		callers.Go(func() error { return peer.ConfigureGroup(t.Context(), topicName, groupName, change, store.Latest) })
	}
	require.NoError(t, callers.Wait())
	config := f.mustGetGroup(groupName, MustExist).Config
	require.EqualValues(t, 3, config.GetMaxAttempts())
	require.Equal(t, `key == "a"`, config.GetFilter())
	require.True(t, config.GetIgnoreKeys())
}

func TestGetGroupCreatesNothingWithoutAutoCreate(t *testing.T) {
	f := newFixture(t, Options{MaxTopics: 1, MaxGroups: 1})
	_, err := f.GetGroup(t.Context(), topicName, groupName, CreateIfMissing, store.Earliest)
	require.ErrorIs(t, err, apierror.TopicNotFound)
	f.mustConfigureTopic(topicName, nil)
	_, err = f.GetGroup(t.Context(), topicName, groupName, CreateIfMissing, store.Earliest)
	require.ErrorIs(t, err, apierror.GroupNotFound)
}

func TestConfigureEnforcesTopicAndGroupLimits(t *testing.T) {
	f := newFixture(t, Options{MaxTopics: 1, MaxGroups: 1})
	group := f.mustConfigureGroup(groupName, nil)

	err := f.ConfigureGroup(t.Context(), topicName, "second", nil, store.Earliest)
	require.ErrorIs(t, err, apierror.TooMany)
	require.ErrorContains(t, err, "limit of 1 groups")
	_, err = f.ConfigureTopic(t.Context(), "second", nil)
	require.ErrorIs(t, err, apierror.TooMany)
	require.ErrorContains(t, err, "limit of 1 topics")

	require.NoError(t, f.DeleteGroup(t.Context(), group.Topic, groupName))
	f.mustConfigureGroup("second", nil)
	require.NoError(t, f.DeleteTopic(t.Context(), topicName))
	f.mustConfigureTopic("second", nil)
}

func TestConfigureTopicRejectsChangeOfImmutableSetting(t *testing.T) {
	f := newFixture(t, defaultOptions)
	f.mustConfigureTopic(topicName, nil)
	_, err := f.ConfigureTopic(t.Context(), topicName, &leatv1.TopicConfig{Partitions: new(int32(2))})
	require.ErrorIs(t, err, apierror.FixedSetting)
	require.ErrorContains(t, err, `partitions is immutable and must stay "1", got "2"`)
}

func TestRunAppliesChangeOfAnotherBroker(t *testing.T) {
	f := newFixture(t, defaultOptions)
	f.mustConfigureGroup(groupName, nil)
	f.startRun()
	wait.Until(t, "Run has subscribed", func() bool { return f.groups.epoch.Load() > 0 })
	f.mustGetGroup(groupName, MustExist)

	f.newPeer().mustConfigureGroup(groupName, &leatv1.GroupConfig{MaxAttempts: new(int32(3))})
	wait.UntilEqual(t, 3, func() int32 { return f.mustGetGroup(groupName, MustExist).Config.GetMaxAttempts() })
}

func TestReloadGroupRestoresSettingsAfterFlush(t *testing.T) {
	f := newFixture(t, Options{MaxTopics: 1, MaxGroups: 1})
	f.mustConfigureTopic(topicName, &leatv1.TopicConfig{Partitions: new(int32(3))})
	group := f.mustConfigureGroup(groupName, &leatv1.GroupConfig{MaxAttempts: new(int32(3))})
	f.flushRedis()

	_, err := f.GetTopic(t.Context(), topicName, MustExist)
	require.ErrorIs(t, err, apierror.TopicNotFound)
	restored, err := f.ReloadGroup(t.Context(), group)
	require.NoError(t, err)
	require.True(t, restored.HasSameUID(group))
	require.Len(t, restored.Partitions, 3)
	require.EqualValues(t, 3, restored.Config.GetMaxAttempts())
	require.True(t, f.hasState(restored))
}

func TestWithGroupRepairsLostPartitionState(t *testing.T) {
	f := newFixture(t, defaultOptions)
	group := f.mustConfigureGroup(groupName, nil)
	require.NoError(t, f.dropPartitions(t.Context(), group.Topic))

	callCount := 0
	require.NoError(t, f.WithGroup(t.Context(), topicName, groupName, func(group *Group) error {
		callCount++
		if !f.hasState(group) {
			return store.ErrStale
		}
		return nil
	}))
	require.Equal(t, 2, callCount)
}

func TestReloadGroupDoesNotRestoreWhatAnotherBrokerDeleted(t *testing.T) {
	f := newFixture(t, defaultOptions)
	peer := f.newPeer()
	group := f.mustConfigureGroup(groupName, nil)

	require.NoError(t, peer.DeleteGroup(t.Context(), group.Topic, groupName))
	require.False(t, f.hasState(group))
	require.NoError(t, f.RepairGroup(t.Context(), group))
	_, err := f.ReloadGroup(t.Context(), group)
	require.ErrorIs(t, err, apierror.GroupNotFound)
	require.ErrorIs(t, peer.DeleteGroup(t.Context(), group.Topic, groupName), apierror.GroupNotFound)

	group = f.mustConfigureGroup(groupName, nil)
	require.NoError(t, peer.DeleteTopic(t.Context(), topicName))
	require.NoError(t, f.RepairGroup(t.Context(), group))
	_, err = f.ReloadGroup(t.Context(), group)
	require.ErrorIs(t, err, apierror.TopicNotFound)
	require.Empty(t, f.readRecordText(group.getRecordName()))
	require.ErrorIs(t, peer.DeleteTopic(t.Context(), topicName), apierror.TopicNotFound)
}
