package console_test

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/leattest"
)

func TestPagesHaveWorkingRelativeLinksAndEscapeUserText(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	const topic = "../注文/a:b"
	message := &leatv1.Message{
		Text: injectedHTML, Key: injectedHTML, Attributes: map[string]string{injectedHTML: injectedHTML},
	}
	_, err := broker.Publish(t.Context(), &leatv1.PublishRequest{
		Topic: topic, Messages: []*leatv1.Message{message, message},
	})
	require.NoError(t, err)
	rejectMessages(t, broker, topic, 1, injectedHTML)
	receiveWithoutSettling(t, broker, topic, injectedHTML)

	client := newConsoleClient(t, broker)
	visitedLinks := map[string]bool{}
	pagesByPath := map[string]page{}
	for queue := []string{"./", "summary"}; len(queue) > 0; queue = queue[1:] {
		if visitedLinks[queue[0]] {
			continue
		}
		visitedLinks[queue[0]] = true
		current := client.get(queue[0])
		if !strings.HasPrefix(current.header.Get("Content-Type"), "text/html") && current.statusCode == http.StatusOK {
			continue
		}
		pagesByPath[current.url.Path] = current.requireResponse(http.StatusOK)
		for tag, attribute := range map[string]string{"a": "href", "link": "href", "script": "src", "img": "src"} {
			for _, element := range current.findElements(tag) {
				link := getAttribute(element, attribute)
				target, err := url.Parse(link)
				require.NoError(t, err)
				require.False(t, target.IsAbs() || strings.HasPrefix(link, "/"),
					"%s has the absolute link %s", current.url, link)
				queue = append(queue, link)
			}
		}
	}
	require.Equal(t, []string{
		"/", "/dead", "/group", "/message", "/messages", "/publish", "/status", "/summary", "/topic", "/unsettled",
		"/watch",
	}, slices.Sorted(maps.Keys(pagesByPath)))
	for _, path := range []string{"/dead", "/group", "/message", "/messages", "/unsettled"} {
		pagesByPath[path].requireResponse(http.StatusOK, injectedHTML, topic)
	}

	_, err = broker.GetTopic(t.Context(), &leatv1.GetTopicRequest{Topic: injectedHTML})
	require.Error(t, err)
	escaped := url.QueryEscape(injectedHTML)
	client.get("topic?topic="+escaped).requireResponse(http.StatusBadRequest, status.Convert(err).Message())
	client.get("watch?channel=" + escaped).requireResponse(http.StatusOK)
	client.get("?prefix=" + escaped).assertOmits("<injected")
}

func TestHomePagePaginatesTopicsAndSortsUnhealthyGroupsByBacklog(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	for i := range 60 {
		createGroup(t, broker, fmt.Sprintf("t%02d", i), "billing")
	}
	publishPayloads(t, broker, "t58", "a")
	publishPayloads(t, broker, "t59", "a", "b", "c")

	client := newConsoleClient(t, broker)
	firstPage := client.get("").requireResponse(http.StatusOK, "t00", "t49")
	firstPage.assertOmits("t50")
	links := firstPage.findElements("a")
	client.get(getAttribute(links[len(links)-1], "href")).
		requireResponse(http.StatusOK, "t50", "t59", "First page").assertOmits("t49")
	client.get("?prefix=t3").requireResponse(http.StatusOK, "t30", "t39").assertOmits("t40")

	summary := client.get("summary").requireResponse(http.StatusOK,
		"Topics 60 Groups 60 Backlog 4", "t59 / billing no subscriber 3", "t58 / billing no subscriber 1")
	summary.assertOmits("t57")
	assert.Regexp(t, "t59.*t58", summary.getText(), "the larger backlog must be first")
}

func TestMessagePageShowsPayloadAndStatusInEachGroup(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	const binaryPayload = "\xff\x00<injected>"
	ids := publishPayloads(t, broker, "orders", binaryPayload, "a\u202eb\x1b")
	receiveWithoutSettling(t, broker, "orders", "worker-7")
	createGroup(t, broker, "orders", "audit")

	client := newConsoleClient(t, broker)
	client.get("message?topic=orders&id=+"+url.QueryEscape(ids[0])).
		requireResponse(http.StatusOK, "not UTF-8", "ff 00 3c", "audit ready", "billing in flight 1 worker-7")
	client.get("message?topic=orders&id="+url.QueryEscape(ids[1])).requireResponse(http.StatusOK, `a\u202eb\x1b`)
	download := client.get("payload?topic=orders&id=" + url.QueryEscape(ids[0]))
	assert.Equal(t, binaryPayload, download.body)
	assert.Regexp(t, "^attachment", download.header.Get("Content-Disposition"))

	client.get("messages?topic=orders&order=oldest&from=2999-01-01T00:00").requireResponse(http.StatusOK, "No messages")
	client.get("messages?topic=orders&from=yesterday").requireResponse(http.StatusBadRequest, "from must be a time")
	client.get("messages?topic=missing").requireResponse(http.StatusNotFound, "missing")
}

func TestPublishFormPublishesInputAndPreservesItOnError(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	client := newConsoleClient(t, broker)
	form := url.Values{
		"topic":      {"orders"},
		"payload":    {injectedHTML + "\r\ntwo"},
		"key":        {"k"},
		"attributes": {"a=1=2\r\n\r\nb\r\n"},
	}
	client.post("publish", form).
		requireResponse(http.StatusBadRequest, `attributes line 3 must be name=value, got "b"`, injectedHTML)
	form.Set("attributes", "a=1=2\r\n\r\nb=\r\n")
	client.post("publish", form).requireResponse(http.StatusOK, "Published")

	response, err := broker.ListMessages(t.Context(), &leatv1.ListMessagesRequest{Topic: "orders", AsText: true})
	require.NoError(t, err)
	require.Len(t, response.GetMessages(), 1)
	stored := response.GetMessages()[0]
	assert.Equal(t, injectedHTML+"\ntwo", stored.GetText())
	assert.Equal(t, "k", stored.GetKey())
	assert.Equal(t, map[string]string{"a": "1=2", "b": ""}, stored.GetAttributes())
}

func TestStreamEventsCountsMessagesAboveRateLimit(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	publishPayloads(t, broker, "orders", "before")
	response, err := http.Get("http://" + broker.HTTPAddr + "/events?topic=orders")
	require.NoError(t, err)
	defer response.Body.Close()
	type watchEvent struct {
		Rows    string `json:"rows"`
		Notice  string `json:"notice"`
		Skipped int    `json:"skipped"`
	}
	decoder := jsontext.NewDecoder(response.Body)
	readEvent := func() (event watchEvent) {
		require.NoError(t, json.UnmarshalDecode(decoder, &event))
		return event
	}
	require.Equal(t, "ready", readEvent().Notice)

	const messageCount = 500
	publishPayloads(t, broker, "orders", slices.Repeat([]string{injectedHTML}, messageCount)...)
	var rowCount, skippedCount int
	for rowCount+skippedCount < messageCount {
		event := readEvent()
		require.NotContains(t, event.Rows, "<injected")
		require.NotContains(t, event.Rows, "before")
		rowCount += strings.Count(event.Rows, "<tr>")
		skippedCount += event.Skipped
	}
	assert.Positive(t, rowCount)
	assert.Positive(t, skippedCount)
	assert.Equal(t, messageCount, rowCount+skippedCount)
}
