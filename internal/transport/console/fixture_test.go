package console_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

const (
	// injectedHTML creates an element named "injected" wherever it is rendered without escaping.
	injectedHTML = `"'></textarea></code><injected>&amp;<img src=x onerror="window.injected=1">`
	// shopToken has characters that are invalid in a cookie value.
	shopToken = `the-shop's;token,with"odd+characters`
)

// enableTokenAuth creates two topics, and grants shopToken only the inspect permission on one of them.
func enableTokenAuth(config *server.Config) {
	config.Topics = []server.Topic{{Name: "shop.orders"}, {Name: "payroll"}}
	config.Security.Tokens = []server.Token{{Name: "shop", Secret: shopToken}}
	config.Security.Rules = []server.Rule{{Callers: []string{"token:shop"}, Inspect: []string{"shop.*"}}}
}

// consoleClient is an HTTP client with a cookie jar, which behaves as a browser without JavaScript.
type consoleClient struct {
	t          *testing.T
	baseURL    string
	httpClient *http.Client
	header     http.Header // sent with every request
}

func newConsoleClient(t *testing.T, broker *leattest.Broker) *consoleClient {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return &consoleClient{t, "http://" + broker.HTTPAddr + "/", &http.Client{Jar: jar}, http.Header{}}
}

func (c *consoleClient) get(path string) page { return c.sendRequest(http.MethodGet, path, nil) }

func (c *consoleClient) post(path string, form url.Values) page {
	return c.sendRequest(http.MethodPost, path, form)
}

func (c *consoleClient) sendRequest(method, path string, form url.Values) page {
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.baseURL+path, strings.NewReader(form.Encode()))
	require.NoError(c.t, err)
	request.Host = c.header.Get("Host")
	request.Header = c.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := c.httpClient.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	root, err := html.Parse(strings.NewReader(string(body)))
	require.NoError(c.t, err)
	return page{c.t, response.StatusCode, response.Header, response.Request.URL, string(body), root}
}

// confirmAction submits form, then submits the form of the confirmation page that it returns.
func (c *consoleClient) confirmAction(form url.Values) page {
	confirmationPage := c.post("action", form).requireResponse(http.StatusOK, "Confirm")
	confirmation := url.Values{"confirmed": {""}}
	for _, input := range confirmationPage.findElements("input") {
		confirmation.Add(getAttribute(input, "name"), getAttribute(input, "value"))
	}
	return c.post("action", confirmation)
}

// page is a parsed HTTP response.
type page struct {
	t          *testing.T
	statusCode int
	header     http.Header
	url        *url.URL
	body       string
	root       *html.Node
}

func (p page) findElements(tag string) (elements []*html.Node) {
	for node := range p.root.Descendants() {
		if node.Type == html.ElementNode && node.Data == tag {
			elements = append(elements, node)
		}
	}
	return elements
}

func getAttribute(node *html.Node, name string) string {
	for _, attribute := range node.Attr {
		if attribute.Key == name {
			return attribute.Val
		}
	}
	return ""
}

// getText returns the text nodes of the page, with one space between words and between elements.
func (p page) getText() string {
	var words []string
	for node := range p.root.Descendants() {
		if node.Type == html.TextNode {
			words = append(words, strings.Fields(node.Data)...)
		}
	}
	return strings.Join(words, " ")
}

// requireResponse checks the status code, that the page has each of expectedTexts, and that it has no
// unescaped injectedHTML.
func (p page) requireResponse(expectedStatus int, expectedTexts ...string) page {
	p.t.Helper()
	text := p.getText()
	require.Equal(p.t, expectedStatus, p.statusCode, "%s: %s", p.url, text)
	for _, expected := range expectedTexts {
		assert.Contains(p.t, text, expected, p.url)
	}
	assert.Empty(p.t, p.findElements("injected"), "%s has unescaped user text", p.url)
	return p
}

func (p page) assertOmits(text string) {
	p.t.Helper()
	assert.NotContains(p.t, p.body, text, p.url)
}

// publishPayloads publishes one message for each payload, and returns their ids.
func publishPayloads(t *testing.T, broker *leattest.Broker, topic string, payloads ...string) (ids []string) {
	request := &leatv1.PublishRequest{Topic: topic}
	for _, payload := range payloads {
		request.Messages = append(request.Messages, &leatv1.Message{Data: []byte(payload)})
	}
	response, err := broker.Publish(t.Context(), request)
	require.NoError(t, err)
	for _, result := range response.GetResults() {
		ids = append(ids, result.GetId())
	}
	return ids
}

func createGroup(t *testing.T, broker *leattest.Broker, topic, group string) {
	_, err := broker.ConfigureGroup(t.Context(), &leatv1.ConfigureGroupRequest{Topic: topic, Group: group})
	require.NoError(t, err)
}

// pullMessage leases the next message of the group "billing".
func pullMessage(t *testing.T, broker *leattest.Broker, topic string) *leatv1.Delivery {
	response, err := broker.Pull(t.Context(), &leatv1.PullRequest{Topic: topic, Group: "billing"})
	require.NoError(t, err)
	require.Len(t, response.GetDeliveries(), 1)
	return response.GetDeliveries()[0]
}

// rejectMessages turns the next messageCount messages of the group "billing" into dead letters.
func rejectMessages(t *testing.T, broker *leattest.Broker, topic string, messageCount int, reason string) {
	for range messageCount {
		_, err := broker.Nack(t.Context(), &leatv1.NackRequest{
			Topic:     topic,
			Group:     "billing",
			AckTokens: []string{pullMessage(t, broker, topic).GetAckToken()},
			Action:    leatv1.NackAction_NACK_ACTION_REJECT,
			Reason:    reason,
		})
		require.NoError(t, err)
	}
}

// receiveWithoutSettling opens a stream of the group "billing", and returns when it has one message in flight.
func receiveWithoutSettling(t *testing.T, broker *leattest.Broker, topic, subscriberName string) {
	stream, err := broker.Subscribe(t.Context(), &leatv1.SubscribeRequest{
		Topic: topic, Group: "billing", SubscriberName: subscriberName, MaxInFlight: 1,
	})
	require.NoError(t, err)
	for {
		frame, err := stream.Recv()
		require.NoError(t, err)
		if len(frame.GetDeliveries()) > 0 {
			return
		}
	}
}
