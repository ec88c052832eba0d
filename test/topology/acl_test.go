package topology

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/server"
)

// readDocumentedACL returns the rules that docs/redis.md grants to user.
func readDocumentedACL(t *testing.T, user string) string {
	page, err := os.ReadFile("../../docs/redis.md")
	require.NoError(t, err)
	pattern := regexp.MustCompile(`(?m)^ACL SETUSER ` + user + ` (?:on >\S+)?(.*)$`)
	var rules string
	for _, match := range pattern.FindAllStringSubmatch(string(page), -1) {
		rules += " " + match[1]
	}
	require.NotEmpty(t, rules, "docs/redis.md has no ACL for %s", user)
	return rules
}

// readSources concatenates the non-test files with the given extension under the directories of internal.
func readSources(t *testing.T, extension string, directories ...string) string {
	var sources strings.Builder
	for _, directory := range directories {
		err := filepath.WalkDir("../../internal/"+directory, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != extension || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := os.ReadFile(path)
			sources.Write(text)
			return err
		})
		require.NoError(t, err)
	}
	return sources.String()
}

// A rarely executed Lua branch could use a command that TestDocumentedACLAllowsEveryFeatureOverTLS never reaches.
func TestDocumentedACLMatchesCommandsInSource(t *testing.T) {
	luaSource := readSources(t, ".lua", "store")
	allSource := strings.ToLower(luaSource + readSources(t, ".go", "store", "redis/redisconn", "redis/pubsub"))
	grantedCommands := map[string]bool{}
	for _, match := range regexp.MustCompile(`\+(\w+)`).FindAllStringSubmatch(readDocumentedACL(t, "leat"), -1) {
		command := match[1]
		grantedCommands[command] = true
		usage := regexp.MustCompile(`['"]` + command + `['"]|\.` + command + `\w*\(ctx`)
		// go-redis sends SELECT itself.
		assert.True(t, command == "select" || usage.MatchString(allSource), "%s is granted but never used", command)
	}

	// Lua passes a command name as the first argument of redis.call or of a helper, in upper case.
	commands, err := redistest.Start(t, redistest.Options{}).Client().CommandList(t.Context(), nil).Result()
	require.NoError(t, err)
	usedCount := 0
	for _, match := range regexp.MustCompile(`[({]\s*['"]([A-Z]+)['"]`).FindAllStringSubmatch(luaSource, -1) {
		if command := strings.ToLower(match[1]); slices.Contains(commands, command) {
			usedCount++
			assert.True(t, grantedCommands[command], "%s is used but not granted", command)
		}
	}
	require.Positive(t, usedCount, "found no Redis command in the Lua source")
}

func TestDocumentedACLAllowsEveryFeatureOverTLS(t *testing.T) {
	t.Parallel()
	runOnTopologies(t, redistest.Topologies, func(t *testing.T, topology redistest.Topology) {
		r := redistest.Start(t, redistest.Options{Topology: topology, TLS: true, ACL: readDocumentedACL(t, "leat")})
		url := r.URL()
		for _, sentinel := range r.Sentinels() {
			rules := append(strings.Fields(readDocumentedACL(t, "leat-sentinel")), "on", ">"+redistest.SentinelPassword)
			require.NoError(t, sentinel.Client().ACLSetUser(t.Context(), "leat-sentinel", rules...).Err())
			url = strings.Replace(url, "//default:", "//leat-sentinel:", 1)
		}
		b := brokertest.Start(t, url, func(c *server.Config) { c.ClassicChannels = []string{"legacy.*"} })
		for _, layout := range []leatv1.Layout{leatv1.Layout_LAYOUT_PACKED, leatv1.Layout_LAYOUT_PLAIN} {
			exerciseTopicFeatures(t, b, layout)
		}
		exercisePlainRedisFeatures(t, b, r.Client())
		response := mustCallRPC(t, b.GetStatus, &leatv1.GetStatusRequest{})
		assert.Equal(t, "TOPOLOGY_"+strings.ToUpper(string(topology)), response.GetTopology().String())
		assert.NotContains(t, response.String(), "secret")
		b.Stop()
		for _, n := range append(r.Nodes(), r.Sentinels()...) {
			denials, err := n.Client().Do(t.Context(), "acl", "log").Slice()
			require.NoError(t, err)
			assert.Empty(t, denials)
		}
	})
}

func exerciseTopicFeatures(t *testing.T, b *brokertest.Broker, layout leatv1.Layout) {
	const group = "g"
	topic := layout.String()
	shortDelay, longDelay := durationpb.New(10*time.Millisecond), durationpb.New(time.Hour)
	mustCallRPC(t, b.ConfigureTopic, &leatv1.ConfigureTopicRequest{Topic: topic, Config: &leatv1.TopicConfig{
		Layout:      &layout,
		History:     longDelay,
		MaxMessages: new(int64(30)),
		WhenFull:    new(leatv1.WhenFull_WHEN_FULL_DROP_OLDEST),
	}})
	mustCallRPC(t, b.ConfigureGroup, &leatv1.ConfigureGroupRequest{
		Topic: topic, Group: group, Config: &leatv1.GroupConfig{Filter: new(`key != "skip"`)},
	})
	published := mustCallRPC(t, b.Publish, &leatv1.PublishRequest{
		Topic: topic, IdempotencyKey: "call",
		Messages: []*leatv1.Message{
			{Key: "k", IdempotencyKey: "once"},
			{Key: "k", Priority: leatv1.Priority_PRIORITY_HIGH},
			{Key: "k"},
			{Delay: shortDelay, Ttl: longDelay},
			{Key: "skip"},
			{Key: "later", Delay: longDelay},
		},
	})
	mustCallRPC(t, b.Cancel, &leatv1.CancelRequest{Topic: topic, Keys: []string{"later"}})
	subscribe(t, b, &leatv1.SubscribeRequest{Topic: topic}).receiveDelivery()

	pullToken := func() []string {
		request := &leatv1.PullRequest{Topic: topic, Group: group, Wait: durationpb.New(time.Minute)}
		return []string{mustCallRPC(t, b.Pull, request).GetDeliveries()[0].GetAckToken()}
	}
	pullAndNack := func(action leatv1.NackAction) {
		mustCallRPC(t, b.Nack, &leatv1.NackRequest{Topic: topic, Group: group, AckTokens: pullToken(), Action: action})
	}
	pullAndNack(leatv1.NackAction_NACK_ACTION_RELEASE)
	mustCallRPC(t, b.Nack, &leatv1.NackRequest{Topic: topic, Group: group, AckTokens: pullToken(), Delay: shortDelay})
	mustCallRPC(t, b.Extend, &leatv1.ExtendRequest{
		Topic: topic, Group: group, AckTokens: pullToken(), Duration: shortDelay,
	})
	mustCallRPC(t, b.ListUnsettled, &leatv1.ListUnsettledRequest{Topic: topic, Group: group})
	mustCallRPC(t, b.GetMessage, &leatv1.GetMessageRequest{Topic: topic, Id: published.GetResults()[0].GetId()})
	for range 2 {
		pullAndNack(leatv1.NackAction_NACK_ACTION_REJECT)
	}
	listed := mustCallRPC(t, b.ListDeadLetters, &leatv1.ListDeadLettersRequest{Topic: topic, Group: group})
	mustCallRPC(t, b.RedriveDeadLetters, &leatv1.RedriveDeadLettersRequest{
		Topic: topic, Group: group, Ids: []string{listed.GetDeadLetters()[0].GetDelivery().GetId()},
	})
	mustCallRPC(t, b.DeleteDeadLetters, &leatv1.DeleteDeadLettersRequest{Topic: topic, Group: group, All: true})
	crashingConsumer := subscribe(t, b, &leatv1.SubscribeRequest{Topic: topic, Group: group})
	crashingConsumer.receiveDelivery()
	crashingConsumer.close()
	for range 3 {
		mustCallRPC(t, b.Ack, &leatv1.AckRequest{Topic: topic, Group: group, AckTokens: pullToken()})
	}

	mustCallRPC(t, b.SeekGroup, &leatv1.SeekGroupRequest{
		Topic: topic, Group: group, StartTime: timestamppb.New(time.Now().Add(-time.Hour)),
	})
	for range 60 {
		mustCallRPC(t, b.Publish, newTopicRequest(topic, "overflow"))
	}
	mustCallRPC(t, b.ListMessages, &leatv1.ListMessagesRequest{Topic: topic, NewestFirst: true})
	mustCallRPC(t, b.ListTopics, &leatv1.ListTopicsRequest{})
	mustCallRPC(t, b.GetTopic, &leatv1.GetTopicRequest{Topic: topic})
	mustCallRPC(t, b.ListGroups, &leatv1.ListGroupsRequest{Topic: topic})
	mustCallRPC(t, b.GetGroup, &leatv1.GetGroupRequest{Topic: topic, Group: group})
	mustCallRPC(t, b.PurgeTopic, &leatv1.PurgeTopicRequest{Topic: topic})
	mustCallRPC(t, b.DeleteGroup, &leatv1.DeleteGroupRequest{Topic: topic, Group: group})
	mustCallRPC(t, b.DeleteTopic, &leatv1.DeleteTopicRequest{Topic: topic})
}

func exercisePlainRedisFeatures(t *testing.T, b *brokertest.Broker, client redis.UniversalClient) {
	byName, byPattern := subscribeToChannels(t, b, "news", "legacy.a"), subscribeToChannels(t, b, "n*")
	mustCallRPC(t, b.Publish, newChannelRequest("news", "live"))
	byName.requireTexts("live")
	byPattern.requireTexts("live")
	require.NoError(t, client.Publish(t.Context(), "legacy.a", "classic").Err())
	byName.requireTexts("classic")
	byName.close()
	byPattern.close()

	for topic, c := range map[string]struct {
		config *leatv1.TopicConfig
		add    func(text string) error
	}{
		"stream": {
			&leatv1.TopicConfig{StreamKey: new("legacy:events")},
			func(text string) error {
				args := &redis.XAddArgs{Stream: "legacy:events", Values: []string{"data", text}}
				return client.XAdd(t.Context(), args).Err()
			},
		},
		"list": {
			&leatv1.TopicConfig{SourceList: new("legacy:jobs"), SourceListPush: new(leatv1.ListPush_LIST_PUSH_LEFT)},
			func(text string) error { return client.LPush(t.Context(), "legacy:jobs", text).Err() },
		},
	} {
		require.NoError(t, c.add("before"))
		mustCallRPC(t, b.ConfigureTopic, &leatv1.ConfigureTopicRequest{Topic: topic, Config: c.config})
		s := subscribe(t, b, &leatv1.SubscribeRequest{Topic: topic, Group: "g", AutoAck: true})
		s.requireTexts("before")
		require.NoError(t, c.add("after"))
		s.requireTexts("after")
		s.close()
		mustCallRPC(t, b.GetGroup, &leatv1.GetGroupRequest{Topic: topic, Group: "g"})
		mustCallRPC(t, b.DeleteTopic, &leatv1.DeleteTopicRequest{Topic: topic})
	}
}
