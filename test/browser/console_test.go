//go:build long

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

// injectedHTML creates an element named "injected" and sets window.injected, wherever it is rendered
// without escaping.
const injectedHTML = `"'></textarea></code><injected>&amp;<img src=x onerror="window.injected=1">`

func TestConsoleRefreshesStatisticsAndRedrivesDeadLetters(t *testing.T) {
	broker := leattest.Start(t)
	tab := openTab(t)
	publishTexts(t, broker, "orders", injectedHTML, "second", "third")
	rejectMessage(t, broker, injectedHTML)
	rejectMessage(t, broker, injectedHTML)

	tab.runActions(chromedp.Navigate("http://" + broker.HTTPAddr))
	tab.waitForText("#unhealthy-groups", "no subscriber")
	tab.waitForText("#backlog-plot .u-legend", "Backlog1")
	publishTexts(t, broker, "orders", "fourth")
	tab.waitForText("#backlog-plot .u-legend", "Backlog2")
	tab.waitUntil(`/Published\d/.test(document.querySelector("#rate-plot .u-legend").textContent)`)
	tab.waitUntil(`/^\d/.test(document.querySelector("#topics [data-rate]").textContent)`)

	tab.runActions(chromedp.Navigate("http://" + broker.HTTPAddr + "/group?topic=orders&group=billing"))
	tab.waitForText("#subscribers", "No stream is open")
	_, err := broker.Subscribe(t.Context(), &leatv1.SubscribeRequest{
		Topic: "orders", Group: "billing", SubscriberName: "worker-7", MaxInFlight: 1,
	})
	require.NoError(t, err)
	tab.waitForText("#subscribers", "worker-7")

	tab.clickAndWaitForPage(`.tabs a[href^="dead"]`)
	tab.waitForText("#selection", injectedHTML)
	tab.waitUntil(`document.querySelector("[data-requires-selection]").disabled && !window.injected`)
	tab.runActions(chromedp.Click("#select-all"))
	tab.clickAndWaitForPage(`button[form="selection"][value="redrive"]`)
	tab.waitForText("h1", "2 selected")
	tab.clickAndWaitForPage("#confirm")
	tab.waitForText("#action-result", "Dead letters redriven: 2.")
	response, err := broker.GetGroup(t.Context(), &leatv1.GetGroupRequest{Topic: "orders", Group: "billing"})
	require.NoError(t, err)
	assert.Zero(t, response.GetGroup().GetStats().GetDead())

	tab.clickAndWaitForPage(`.tabs a[href^="group"]`)
	broker.Stop()
	tab.waitForText("#refresh-error:not([hidden])", "out of date")
}

func TestConsoleWatchesTopicAndChannel(t *testing.T) {
	broker := leattest.Start(t)
	tab := openTab(t)
	publishTexts(t, broker, "注文/eu", "before")
	tab.runActions(chromedp.Navigate("http://" + broker.HTTPAddr + "/watch?topic=注文/eu"))
	tab.waitForText("#watch-state", "live")
	publishTexts(t, broker, "注文/eu", "older", injectedHTML)
	tab.waitForText("#watch tr", injectedHTML)
	tab.waitUntil(`!window.injected && !document.querySelector("injected")`)
	tab.runActions(chromedp.Click("#pause"))
	tab.waitForText("#watch-state", "paused")
	tab.runActions(chromedp.Click("#pause"))
	tab.waitForText("#watch-note", "may be missing")

	tab.clickAndWaitForPage(`header a[href="watch"]`)
	tab.runActions(chromedp.SendKeys(`input[name="channel"]`, "news.*"))
	tab.clickAndWaitForPage("button.primary")
	tab.waitForText("#watch-state", "live")
	form := url.Values{"channel": {"news.eu"}, "payload": {"headline"}}
	response, err := http.PostForm("http://"+broker.HTTPAddr+"/publish", form)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	tab.waitForText("#watch", "news.eu")
	tab.waitForText("#watch", "headline")
}

func TestConsoleSignsInAndOut(t *testing.T) {
	const token = `the-shop's;token,with"odd+characters`
	broker := leattest.Start(t, func(config *server.Config) {
		config.Topics = []server.Topic{{Name: "shop.orders"}}
		config.Security.Tokens = []server.Token{{Name: "shop", Secret: token}}
		config.Security.Rules = []server.Rule{{Callers: []string{"token:shop"}, Inspect: []string{"shop.*"}}}
	})
	tab := openTab(t)
	tab.runActions(
		chromedp.Navigate("http://"+broker.HTTPAddr+"/topic?topic=shop.orders"),
		chromedp.SendKeys(`input[name="token"]`, token),
	)
	tab.clickAndWaitForPage("#signin")
	tab.waitForText("h1", "shop.orders")
	tab.waitUntil(`document.cookie === ""`)
	tab.clickAndWaitForPage("#signout")
	tab.waitForText("h1", "Sign in")
}

// crossOriginPage tries to read a page of the console at the address %[1]s, and to submit an action to it.
const crossOriginPage = `<!doctype html>
<p id="result"></p>
<form method="post" action="http://%[1]s/action">
  <input name="action" value="purge"><input name="topic" value="orders">
  <button id="submit" name="confirmed">Submit</button>
</form>
<script>
  fetch("http://%[1]s/messages?topic=orders")
    .then((response) => response.text(), () => "blocked")
    .then((text) => (result.textContent = text));
</script>`

func TestConsoleRejectsCrossOriginRequestsAndDNSRebinding(t *testing.T) {
	broker := leattest.Start(t)
	tab := openTab(t)
	publishTexts(t, broker, "orders", "retained")
	otherSite := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, crossOriginPage, broker.HTTPAddr)
	}))
	defer otherSite.Close()

	tab.runActions(chromedp.Navigate(otherSite.URL))
	tab.waitForText("#result", "blocked")
	tab.clickAndWaitForPage("#submit")
	tab.waitForText("body", "cross-origin")
	tab.runActions(chromedp.Navigate("http://" + strings.Replace(broker.HTTPAddr, "127.0.0.1", "rebound.example", 1)))
	tab.waitForText("body", `host "rebound.example" is not allowed`)
	tab.runActions(chromedp.Navigate("http://" + broker.HTTPAddr + "/messages?topic=orders"))
	tab.waitForText("tbody", "retained")
}
