package service_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

func createTopics(t *testing.T, broker *leattest.Broker, names ...string) {
	require.NoError(t, parallel.ForEach(names, func(name string) error {
		_, err := broker.ConfigureTopic(newCallerContext(t, "root"), &leatv1.ConfigureTopicRequest{Topic: name})
		return err
	}))
}

// listTopicNames reads every page, and checks that no page exceeds pageSize and no token reveals an unlisted name.
func listTopicNames(ctx context.Context, t *testing.T, broker *leattest.Broker, prefix string, pageSize int) []string {
	var names []string
	request := &leatv1.ListTopicsRequest{Prefix: prefix, PageSize: int32(pageSize)}
	for {
		page, err := broker.ListTopics(ctx, request)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.GetTopics()), min(pageSize, limits.MaxPageSize))
		for _, topic := range page.GetTopics() {
			names = append(names, topic.GetName())
		}
		if page.GetNextPageToken() == "" {
			return names
		}
		decodedToken, err := base64.RawURLEncoding.DecodeString(page.GetNextPageToken())
		require.NoError(t, err)
		require.Equal(t, names[len(names)-1], string(decodedToken[1:]))
		request.PageToken = page.GetNextPageToken()
	}
}

func TestListTopicsReturnsExactlyTheInspectableTopics(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, withCallers(map[string]server.Rule{
		"root":     {Admin: []string{"*"}},
		"suffix":   {Inspect: []string{"*.mine"}},
		"prefixes": {Inspect: []string{"c.*", "a"}, Publish: []string{"c.m*", "b.*e"}},
	}))
	createTopics(t, broker, "a", "a.mine", "a.other", "b.mine", "b.other", "c.mine", "c.other", "d.other")
	for _, c := range []struct {
		caller   string
		prefix   string
		expected []string
	}{
		{"suffix", "", []string{"a.mine", "b.mine", "c.mine"}},
		{"suffix", "b", []string{"b.mine"}},
		{"suffix", "d", nil},
		{"prefixes", "", []string{"a", "b.mine", "c.mine", "c.other"}},
		{"prefixes", "c.", []string{"c.mine", "c.other"}},
		{"prefixes", "a.", nil},
	} {
		for pageSize := 1; pageSize <= 5; pageSize++ {
			actual := listTopicNames(newCallerContext(t, c.caller), t, broker, c.prefix, pageSize)
			assert.Equal(t, c.expected, actual, "caller %s, prefix %q, page size %d", c.caller, c.prefix, pageSize)
		}
	}
}

var luaCallsPattern = regexp.MustCompile(`cmdstat_(?:eval|fcall)\w*:calls=(\d+)`)

func TestListTopicsBoundsWorkOfRestrictedCaller(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Options{})
	broker := brokertest.Start(t, redis.URL(), withCallers(map[string]server.Rule{
		"root": {Admin: []string{"*"}},
		"many": {Inspect: []string{"*.bulk"}},
		"few":  {Inspect: []string{"*.mine"}},
	}))
	var bulkNames []string
	for i := range limits.MaxPageSize + 5 {
		bulkNames = append(bulkNames, fmt.Sprintf("m%04d.bulk", i))
	}
	createTopics(t, broker, bulkNames...)
	createTopics(t, broker, "a.mine", "z.mine")
	require.Equal(t, bulkNames, listTopicNames(newCallerContext(t, "many"), t, broker, "", 5000))

	countLuaCalls := func() (total int) {
		info, err := redis.Client().Info(t.Context(), "commandstats").Result()
		require.NoError(t, err)
		for _, match := range luaCallsPattern.FindAllStringSubmatch(info, -1) {
			count, err := strconv.Atoi(match[1])
			require.NoError(t, err)
			total += count
		}
		require.Positive(t, total)
		return total
	}
	// Background jobs add to the count, so one listing within the bound is sufficient.
	wait.Until(t, "a listing reads no statistics of hidden topics", func() bool {
		initialCount := countLuaCalls()
		require.Equal(t, []string{"a.mine", "z.mine"}, listTopicNames(newCallerContext(t, "few"), t, broker, "", 100))
		return countLuaCalls()-initialCount < 50
	})
}
