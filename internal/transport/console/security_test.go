package console_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

func TestCheckHostRejectsUnlistedHostNames(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, func(config *server.Config) { config.HTTPHosts = []string{"leat.example.org"} })
	client := newConsoleClient(t, broker)
	for _, host := range []string{"localhost:7451", "127.0.0.1", "[::1]:7451", "LEAT.example.org.:443"} {
		client.header.Set("Host", host)
		client.get("watch").requireResponse(http.StatusOK)
	}
	for _, host := range []string{
		"rebound.example:7451", "localhost.rebound.example", "127.0.0.1.rebound.example", "x.leat.example.org",
	} {
		client.header.Set("Host", host)
		client.get("watch").requireResponse(http.StatusForbidden, "--http-hosts")
		client.get("healthz").requireResponse(http.StatusOK)
	}
}

func TestRequireSameOriginAllowsOnlyCrossOriginNavigation(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	publishPayloads(t, broker, "orders", "retained")
	client := newConsoleClient(t, broker)
	for _, header := range []http.Header{
		{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {"document"}},
		{"Sec-Fetch-Site": {"same-site"}, "Sec-Fetch-Dest": {"document"}},
		{"Origin": {"http://other.example"}},
	} {
		client.header = header
		client.post("action", url.Values{"action": {"purge"}, "topic": {"orders"}, "confirmed": {""}}).
			requireResponse(http.StatusForbidden)
		client.post("publish", url.Values{"topic": {"orders"}}).requireResponse(http.StatusForbidden)
		linkedPage := client.get("messages?topic=orders").requireResponse(http.StatusOK, "retained")
		policy := linkedPage.header.Get("Content-Security-Policy")
		assert.Contains(t, policy, "frame-ancestors 'none'")
		assert.NotContains(t, policy, "unsafe")
	}
	for _, destination := range []string{"empty", "iframe", "script", "image"} {
		client.header = http.Header{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Dest": {destination}}
		client.get("messages?topic=orders").requireResponse(http.StatusForbidden)
	}
	response, err := broker.GetTopic(t.Context(), &leatv1.GetTopicRequest{Topic: "orders"})
	require.NoError(t, err)
	assert.EqualValues(t, 1, response.GetTopic().GetStats().GetMessages())
}

func TestConsoleCanBeDisabled(t *testing.T) {
	t.Parallel()
	client := newConsoleClient(t, leattest.Start(t, func(config *server.Config) { config.Console = false }))
	client.get("").requireResponse(http.StatusNotFound)
	client.get("readyz").requireResponse(http.StatusOK)
}
