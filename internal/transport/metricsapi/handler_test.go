package metricsapi_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

// absent is the value that getSeriesValue returns for a series that is not in a scrape.
const absent = -1

func scrapeMetrics(
	t *testing.T, broker *leattest.Broker, query string, options ...func(*http.Request),
) (statusCode int, body string) {
	request, err := http.NewRequest(http.MethodGet, "http://"+broker.HTTPAddr+"/metrics"+query, nil)
	require.NoError(t, err)
	for _, applyOption := range options {
		applyOption(request)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(content)
}

func getSeriesValue(t *testing.T, body, series string) float64 {
	_, rest, found := strings.Cut(body, "\n"+series+" ")
	if !found {
		return absent
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	require.NoError(t, err)
	return value
}

// waitForSeries scrapes until the series have the expected values, because a snapshot may be cached. It returns the
// last scrape.
func waitForSeries(t *testing.T, broker *leattest.Broker, query string, expected map[string]float64) (body string) {
	t.Helper()
	wait.UntilEqual(t, expected, func() map[string]float64 {
		_, body = scrapeMetrics(t, broker, query)
		actual := map[string]float64{}
		for series := range expected {
			actual[series] = getSeriesValue(t, body, series)
		}
		return actual
	})
	return body
}

// createBacklog creates the group "work" in topic, and publishes messageCount messages.
func createBacklog(t *testing.T, broker *leattest.Broker, topic string, messageCount int) {
	_, err := broker.ConfigureGroup(t.Context(), &leatv1.ConfigureGroupRequest{Topic: topic, Group: "work"})
	require.NoError(t, err)
	request := &leatv1.PublishRequest{Topic: topic}
	for i := range messageCount {
		request.Messages = append(request.Messages, &leatv1.Message{Text: fmt.Sprint(i)})
	}
	_, err = broker.Publish(t.Context(), request)
	require.NoError(t, err)
}

func pullAckTokens(t *testing.T, broker *leattest.Broker, count int32) []string {
	response, err := broker.Pull(t.Context(), &leatv1.PullRequest{Topic: "orders", Group: "work", MaxMessages: count})
	require.NoError(t, err)
	var tokens []string
	for _, delivery := range response.GetDeliveries() {
		tokens = append(tokens, delivery.GetAckToken())
	}
	require.Len(t, tokens, int(count))
	return tokens
}

func TestMetricsReportGroupWithoutSubscribersOnEveryBroker(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Options{})
	activeBroker, idleBroker := brokertest.Start(t, redis.URL()), brokertest.Start(t, redis.URL())
	createBacklog(t, activeBroker, "orders", 10)
	tokens := pullAckTokens(t, activeBroker, 4)
	_, err := activeBroker.Ack(t.Context(), &leatv1.AckRequest{Topic: "orders", Group: "work", AckTokens: tokens[:1]})
	require.NoError(t, err)
	for _, request := range []*leatv1.NackRequest{
		{Topic: "orders", Group: "work", AckTokens: tokens[1:2], Delay: durationpb.New(time.Hour)},
		{Topic: "orders", Group: "work", AckTokens: tokens[2:3], Action: leatv1.NackAction_NACK_ACTION_REJECT},
	} {
		_, err := activeBroker.Nack(t.Context(), request)
		require.NoError(t, err)
	}

	const labels = `{group="work",topic="orders"}`
	for _, broker := range []*leattest.Broker{activeBroker, idleBroker} {
		body := waitForSeries(t, broker, "", map[string]float64{
			"leat_group_backlog" + labels:                7,
			"leat_group_in_flight" + labels:              1,
			"leat_group_retrying" + labels:               1,
			"leat_group_dead_letters" + labels:           1,
			"leat_group_subscribers" + labels:            0,
			"leat_group_acked_total" + labels:            1,
			"leat_group_retried_total" + labels:          1,
			"leat_group_dead_lettered_total" + labels:    1,
			`leat_topic_published_total{topic="orders"}`: 10,
			"leat_omitted_groups":                        0,
			"leat_redis_up":                              1,
		})
		assert.Positive(t, getSeriesValue(t, body, `leat_topic_stored_bytes{topic="orders"}`))
		assert.Positive(t, getSeriesValue(t, body, "leat_redis_used_memory_bytes"))
	}
	wait.Until(t, "the age of the oldest message is positive", func() bool {
		_, body := scrapeMetrics(t, idleBroker, "")
		return getSeriesValue(t, body, "leat_group_oldest_unsettled_age_seconds"+labels) > 0
	})
}

func TestMetricsCountCallsAndStreamsWithoutNames(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, func(config *server.Config) { config.Metrics = server.MetricsBroker })
	createBacklog(t, broker, "orders", 5)
	pullAckTokens(t, broker, 2)
	_, err := broker.Publish(t.Context(), &leatv1.PublishRequest{Topic: "orders?"})
	require.Error(t, err)
	channelStream, err := broker.Subscribe(t.Context(), &leatv1.SubscribeRequest{Channels: []string{"orders"}})
	require.NoError(t, err)
	_, err = channelStream.Recv()
	require.NoError(t, err)
	_, err = broker.Publish(t.Context(), &leatv1.PublishRequest{Channel: "orders", Messages: []*leatv1.Message{{}}})
	require.NoError(t, err)
	for _, request := range []*leatv1.SubscribeRequest{
		{Topic: "orders", MaxMessages: 5},
		{Topic: "orders", Group: "work", MaxMessages: 3, AutoAck: true},
	} {
		stream, err := broker.Subscribe(t.Context(), request)
		for err == nil {
			_, err = stream.Recv()
		}
		require.ErrorIs(t, err, io.EOF)
	}

	body := waitForSeries(t, broker, "", map[string]float64{
		`leat_calls_total{code="OK",method="Publish"}`:              2,
		`leat_calls_total{code="InvalidArgument",method="Publish"}`: 1,
		`leat_calls_total{code="OK",method="Subscribe"}`:            2,
		`leat_calls_total{code="OK",method="GetStatus"}`:            absent,
		`leat_call_duration_seconds_count{method="Publish"}`:        3,
		`leat_call_duration_seconds_count{method="Subscribe"}`:      absent,
		`leat_published_total{kind="topic"}`:                        5,
		`leat_published_total{kind="channel"}`:                      1,
		`leat_deliveries_total{mode="group"}`:                       5,
		`leat_deliveries_total{mode="follow"}`:                      5,
		`leat_deliveries_total{mode="channel"}`:                     1,
		`leat_streams{mode="channel"}`:                              1,
		`leat_streams{mode="group"}`:                                0,
	})
	assert.NotContains(t, body, "orders")
}

func TestMetricsLimitKeepsLargestBacklogsAndSumsTheRest(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, func(config *server.Config) { config.MetricsLimit = 1 })
	for backlog := 1; backlog <= 23; backlog++ {
		createBacklog(t, broker, fmt.Sprintf("t%02d", backlog), backlog)
	}
	waitForSeries(t, broker, "", map[string]float64{
		`leat_group_in_flight{group="work",topic="t23"}`: 0,
		`leat_group_in_flight{group="work",topic="t22"}`: absent,
		`leat_group_backlog{group="work",topic="t04"}`:   4,
		`leat_group_backlog{group="work",topic="t03"}`:   absent,
		"leat_omitted_backlog":                           1 + 2 + 3,
		"leat_omitted_groups":                            22,
		"leat_omitted_topics":                            22,
	})
	waitForSeries(t, broker, "?prefix=t03", map[string]float64{
		`leat_group_backlog{group="work",topic="t03"}`: 3,
		"leat_omitted_groups":                          0,
	})
}

func TestMetricsIncludeTopicsBeyondFirstPage(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	var names []string
	for i := range 1010 {
		names = append(names, fmt.Sprint("empty", i))
	}
	require.NoError(t, parallel.ForEach(names, func(name string) error {
		_, err := broker.ConfigureTopic(t.Context(), &leatv1.ConfigureTopicRequest{Topic: name})
		return err
	}))
	createBacklog(t, broker, "last", 2)
	waitForSeries(t, broker, "", map[string]float64{
		`leat_group_backlog{group="work",topic="last"}`: 2,
		"leat_omitted_topics":                           11,
	})
}

func TestMetricsShowOnlyTopicsThatScraperMayInspect(t *testing.T) {
	t.Parallel()
	const secret = "a-token-of-the-shop-scraper"
	broker := leattest.Start(t, func(config *server.Config) {
		config.Topics = []server.Topic{{Name: "shop.orders"}, {Name: "payroll"}}
		config.Security.Tokens = []server.Token{{Name: "scraper", Secret: secret}}
		config.Security.Rules = []server.Rule{{Callers: []string{"token:scraper"}, Inspect: []string{"shop.*"}}}
	})
	withToken := func(token string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+token) }
	}
	for _, token := range []string{"", "wrong"} {
		statusCode, body := scrapeMetrics(t, broker, "", withToken(token))
		assert.Equal(t, http.StatusUnauthorized, statusCode)
		assert.NotContains(t, body, "leat_")
	}
	_, err := broker.GetStatus(t.Context(), &leatv1.GetStatusRequest{})
	require.Error(t, err)

	var body string
	wait.Until(t, "the scrape has the granted topic", func() bool {
		_, body = scrapeMetrics(t, broker, "", withToken(secret))
		return strings.Contains(body, "shop.orders")
	})
	assert.NotContains(t, body, "payroll")
	assert.EqualValues(t, 1, getSeriesValue(t, body, `leat_calls_total{code="Unauthenticated",method="GetStatus"}`))
}

func TestMetricsRequireAllowedHost(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, func(config *server.Config) { config.HTTPHosts = []string{"leat"} })
	for host, expected := range map[string]int{"leat:7451": http.StatusOK, "rebound.example": http.StatusForbidden} {
		actual, _ := scrapeMetrics(t, broker, "", func(r *http.Request) { r.Host = host })
		assert.Equal(t, expected, actual, host)
	}
}

func TestMetricsOffServesCallsButNoScrapes(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, func(config *server.Config) { config.Metrics = server.MetricsOff })
	createBacklog(t, broker, "orders", 2)
	pullAckTokens(t, broker, 1)
	stream, err := broker.Subscribe(t.Context(), &leatv1.SubscribeRequest{Topic: "orders", MaxMessages: 1})
	for err == nil {
		_, err = stream.Recv()
	}
	require.ErrorIs(t, err, io.EOF)
	statusCode, _ := scrapeMetrics(t, broker, "")
	require.Equal(t, http.StatusNotFound, statusCode)
}

func TestMetricsOmitBacklogWhileRedisIsUnreachable(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Options{})
	broker := brokertest.Start(t, redis.URL())
	createBacklog(t, broker, "orders", 3)
	const backlog = `leat_group_backlog{group="work",topic="orders"}`
	waitForSeries(t, broker, "", map[string]float64{backlog: 3})
	redis.Nodes()[0].Kill()
	waitForSeries(t, broker, "", map[string]float64{
		backlog: absent, "leat_redis_up": 0, `leat_published_total{kind="topic"}`: 3,
	})
	require.NoError(t, redis.Nodes()[0].Restart())
	waitForSeries(t, broker, "", map[string]float64{backlog: 3, "leat_redis_up": 1})
}

func TestMetricsMatchDocsAndDeployFiles(t *testing.T) {
	t.Parallel()
	readFile := func(path string) string {
		content, err := os.ReadFile("../../../" + path)
		require.NoError(t, err)
		return string(content)
	}
	broker := leattest.Start(t)
	createBacklog(t, broker, "orders", 1)
	body := waitForSeries(t, broker, "", map[string]float64{`leat_group_backlog{group="work",topic="orders"}`: 1})
	problems, err := promlint.New(strings.NewReader(body)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)

	namePattern := regexp.MustCompile(`\bleat_[a-z_]*[a-z]\b`)
	for _, path := range []string{
		"docs/telemetry.md", "deploy/prometheus/alerts.yml", "deploy/grafana/dashboard.json",
		"deploy/kubernetes/keda.yaml",
	} {
		for _, name := range namePattern.FindAllString(readFile(path), -1) {
			isReported := regexp.MustCompile(`\b` + name + `[ {]`).MatchString(body)
			assert.True(t, isReported, "%s uses %s, which the broker does not report", path, name)
		}
	}
	docs := readFile("docs/telemetry.md")
	for _, match := range regexp.MustCompile(`# TYPE (leat_\w+)`).FindAllStringSubmatch(body, -1) {
		assert.True(t, strings.Contains(docs, "`"+match[1]+"`"), "docs/telemetry.md does not describe %s", match[1])
	}
}
