package catalog

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/store"
)

const (
	unknownMember  = `"futureMember":{"id":12345678901234567890}`
	unknownSetting = `"futureSetting":[1.50,"a"]`
	unknownEnum    = `"whenFull":"WHEN_FULL_FUTURE"`
)

// addUnknownFields rewrites a record as a newer broker would.
func (f *fixture) addUnknownFields(name string) {
	replacer := strings.NewReplacer(
		`"config":{`, unknownMember+`,"config":{`+unknownSetting+",",
		`"whenFull":"WHEN_FULL_REFUSE"`, unknownEnum,
		"LIST_PUSH_LEFT", "LIST_PUSH_FUTURE",
	)
	f.writeRecordText(name, replacer.Replace(f.readRecordText(name)))
}

func (f *fixture) requireRecordContains(name string, members ...string) {
	f.t.Helper()
	for _, member := range members {
		require.Contains(f.t, f.readRecordText(name), member)
	}
}

func TestTopicRecordKeepsUnknownFieldsThroughEveryWrite(t *testing.T) {
	f := newFixture(t, defaultOptions)
	f.mustConfigureTopic(topicName, nil)
	f.addUnknownFields(topicName)
	topics, _, err := f.ListTopics(t.Context(), "", "", 10)
	require.NoError(t, err)
	require.Len(t, topics, 1)
	require.False(t, topics[0].Partitions[0].Limits.DropOldest)

	topic := f.mustConfigureTopic(topicName, &leatv1.TopicConfig{MaxMessages: new(int64(7))})
	require.EqualValues(t, 7, topic.Config.GetMaxMessages())
	f.requireRecordContains(topicName, unknownMember, unknownSetting, unknownEnum)

	f.flushRedis()
	_, err = f.GetTopic(t.Context(), topicName, CreateIfMissing)
	require.NoError(t, err)
	f.requireRecordContains(topicName, unknownMember, unknownSetting, unknownEnum)

	topic = f.mustConfigureTopic(topicName, &leatv1.TopicConfig{WhenFull: leatv1.WhenFull_WHEN_FULL_REFUSE.Enum()})
	f.requireRecordContains(topicName, unknownMember, unknownSetting, "WHEN_FULL_REFUSE")

	_, err = f.markTopicDeleting(t.Context(), topic)
	require.NoError(t, err)
	f.requireRecordContains(topicName, unknownMember, unknownSetting)
}

func TestTopicRecordKeepsUnknownListPushUntilSourceListIsRemoved(t *testing.T) {
	f := newFixture(t, defaultOptions)
	push := leatv1.ListPush_LIST_PUSH_LEFT
	f.mustConfigureTopic(topicName, &leatv1.TopicConfig{SourceList: new("jobs"), SourceListPush: &push})
	f.addUnknownFields(topicName)

	f.mustConfigureTopic(topicName, &leatv1.TopicConfig{MaxMessages: new(int64(7))})
	f.requireRecordContains(topicName, "LIST_PUSH_FUTURE")
	f.mustConfigureTopic(topicName, &leatv1.TopicConfig{SourceList: new("")})
	require.NotContains(t, f.readRecordText(topicName), "sourceList")
}

func TestGroupRecordKeepsUnknownFieldsThroughEveryWrite(t *testing.T) {
	f := newFixture(t, defaultOptions)
	recordName := f.interruptGroupCreation().getRecordName()
	f.addUnknownFields(recordName)

	group := f.mustConfigureGroup(groupName, &leatv1.GroupConfig{MaxAttempts: new(int32(3))})
	require.EqualValues(t, 3, group.Config.GetMaxAttempts())
	f.requireRecordContains(recordName, unknownMember, unknownSetting)

	f.flushRedis()
	group, err := f.ReloadGroup(t.Context(), group)
	require.NoError(t, err)
	f.requireRecordContains(recordName, unknownMember, unknownSetting)

	_, err = f.markGroupDeleting(t.Context(), group)
	require.NoError(t, err)
	f.requireRecordContains(recordName, unknownMember, unknownSetting)
}

func TestListTopicsSkipsUndecodableRecordsAndWarnsOnce(t *testing.T) {
	var logged bytes.Buffer
	options := defaultOptions
	options.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	f := newFixture(t, options)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		f.mustConfigureTopic(name, nil)
	}
	f.writeRecordText("b", "not JSON")
	f.writeRecordText("c", `{"uid":1,"config":{}}`)
	f.writeRecordText("d", strings.Replace(f.readRecordText("d"), "LAYOUT_PACKED", "LAYOUT_FUTURE", 1))

	var listed []string
	for after := ""; ; {
		topics, next, err := f.ListTopics(t.Context(), "", after, 2)
		require.NoError(t, err)
		for _, topic := range topics {
			listed = append(listed, topic.Name)
		}
		if next == "" {
			break
		}
		after = next
	}
	require.Equal(t, []string{"a", "e"}, listed)
	require.Equal(t, 1, strings.Count(logged.String(), "level=WARN"))

	for name, expected := range map[string]error{
		"b": apierror.Internal, "c": apierror.Internal, "d": apierror.NewerFormat,
	} {
		_, err := f.GetTopic(t.Context(), name, CreateIfMissing)
		require.ErrorIs(t, err, expected, name)
	}
}

func TestListGroupsSkipsUndecodableRecord(t *testing.T) {
	f := newFixture(t, defaultOptions)
	f.mustConfigureGroup("a", nil)
	topic := f.mustConfigureGroup("b", nil).Topic
	f.writeRecordText(store.GroupRecordName(topicName, "a"), `{"uid":1,"config":{"maxAttempts":"many"}}`)

	groups, next, err := f.ListGroups(t.Context(), topic, "", 1)
	require.NoError(t, err)
	require.Empty(t, groups)
	groups, next, err = f.ListGroups(t.Context(), topic, next, 1)
	require.NoError(t, err)
	require.Len(t, groups, 1)
	require.Equal(t, "b", groups[0].Name)
	require.Empty(t, next)
}
