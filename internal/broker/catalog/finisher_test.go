package catalog

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestInterruptedTopicDeletionIsFinishedByWritesButNotLookups(t *testing.T) {
	t.Parallel()
	for name, finish := range map[string]func(*fixture){
		"finisher":       (*fixture).runFinisherOnce,
		"DeleteTopic":    func(f *fixture) { require.NoError(f.t, f.DeleteTopic(f.t.Context(), topicName)) },
		"ConfigureTopic": func(f *fixture) { f.mustConfigureTopic(topicName, nil) },
		"creation":       func(f *fixture) { f.mustGetGroup("other", CreateIfMissing) },
		"Run": func(f *fixture) {
			f.startRun()
			wait.UntilEqual(f.t, "", func() string { return f.readRecordText(topicName) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, defaultOptions)
			group := f.mustConfigureGroup(groupName, nil)
			marked, err := f.markTopicDeleting(t.Context(), group.Topic)
			require.NoError(t, err)
			f.invalidateAll()

			_, err = f.GetTopic(t.Context(), topicName, MustExist)
			require.ErrorIs(t, err, apierror.TopicNotFound)
			topics, _, err := f.ListTopics(t.Context(), "", "", 10)
			require.NoError(t, err)
			require.Empty(t, topics)
			require.Equal(t, marked.storedText, f.readRecordText(topicName))
			require.True(t, f.hasState(group))

			finish(f)
			require.NotContains(t, f.readRecordText(topicName), "deleting")
			require.Empty(t, f.readRecordText(group.getRecordName()))
			require.False(t, f.hasState(group))
		})
	}
}

func TestInterruptedGroupDeletionIsFinishedByWritesButNotLookups(t *testing.T) {
	t.Parallel()
	for name, finish := range map[string]func(*fixture){
		"finisher":       (*fixture).runFinisherOnce,
		"ConfigureGroup": func(f *fixture) { f.mustConfigureGroup(groupName, nil) },
		"creation":       func(f *fixture) { f.mustGetGroup(groupName, CreateIfMissing) },
		"DeleteGroup": func(f *fixture) {
			require.NoError(f.t, f.DeleteGroup(f.t.Context(), f.mustConfigureTopic(topicName, nil), groupName))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, defaultOptions)
			group := f.mustConfigureGroup(groupName, nil)
			marked, err := f.markGroupDeleting(t.Context(), group)
			require.NoError(t, err)
			f.invalidateAll()

			_, err = f.GetGroup(t.Context(), topicName, groupName, MustExist, store.Earliest)
			require.ErrorIs(t, err, apierror.GroupNotFound)
			groups, _, err := f.ListGroups(t.Context(), group.Topic, "", 10)
			require.NoError(t, err)
			require.Empty(t, groups)
			require.Equal(t, marked.storedText, f.readRecordText(group.getRecordName()))
			require.True(t, f.hasState(group))

			finish(f)
			require.NotContains(t, f.readRecordText(group.getRecordName()), "deleting")
			require.False(t, f.hasState(group))
		})
	}
}

// interruptGroupCreation writes only the record of a group that starts at the end of a stream with the entry 1-0.
func (f *fixture) interruptGroupCreation() *Group {
	f.addStreamEntry()
	topic := f.mustConfigureTopic(topicName, &leatv1.TopicConfig{StreamKey: new("stream")})
	record := catalogRecord{UID: 1, Start: store.Latest}
	_, err := f.putGroup(f.t.Context(), topic, groupName, nil, record, DefaultGroup())
	require.NoError(f.t, err)
	return f.mustGetGroup(groupName, MustExist)
}

func (f *fixture) addStreamEntry() {
	args := &redis.XAddArgs{Stream: "stream", ID: "1-0", Values: []string{"data", "a"}}
	require.NoError(f.t, f.redis.Client().XAdd(f.t.Context(), args).Err())
}

func (f *fixture) readGroupPosition() string {
	groups, err := f.redis.Client().XInfoGroups(f.t.Context(), "stream").Result()
	require.NoError(f.t, err)
	require.Len(f.t, groups, 1)
	return groups[0].LastDeliveredID
}

func TestInterruptedGroupCreationIsFinishedByWritesButNotLookups(t *testing.T) {
	t.Parallel()
	for name, finish := range map[string]func(*fixture){
		"finisher":       (*fixture).runFinisherOnce,
		"ConfigureGroup": func(f *fixture) { f.mustConfigureGroup(groupName, nil) },
		"creation":       func(f *fixture) { f.mustGetGroup(groupName, CreateIfMissing) },
		"RepairGroup": func(f *fixture) {
			require.NoError(f.t, f.RepairGroup(f.t.Context(), f.mustGetGroup(groupName, MustExist)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, defaultOptions)
			group := f.interruptGroupCreation()
			require.True(t, group.hasPendingStart())
			require.False(t, f.hasState(group))

			finish(f)
			require.NotContains(t, f.readRecordText(group.getRecordName()), "start")
			require.Equal(t, "1-0", f.readGroupPosition())
		})
	}
}

func TestReloadGroupRestoresAtEarliestFromSnapshotWithPendingStart(t *testing.T) {
	f := newFixture(t, defaultOptions)
	group := f.interruptGroupCreation()
	f.flushRedis()
	f.addStreamEntry()

	_, err := f.ReloadGroup(t.Context(), group)
	require.NoError(t, err)
	require.Equal(t, "0-0", f.readGroupPosition())
}
