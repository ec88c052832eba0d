//go:build long

package browser

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
)

const tabTimeout = 3 * time.Minute

// browserTab is the only tab of a headless Chromium process.
type browserTab struct {
	t   *testing.T
	ctx context.Context
}

// openTab starts Chromium, which can reach only 127.0.0.1. The test fails if a page throws an exception
// or violates its content security policy.
func openTab(t *testing.T) browserTab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP rebound.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	ctx, cancel := context.WithTimeout(context.Background(), tabTimeout)
	ctx, stopProcess := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	logMessages := chromedp.Console(ctx)
	var logReader sync.WaitGroup
	logReader.Go(func() {
		for message, err := range logMessages {
			if err == nil && (message.IsException() || strings.Contains(message.Text, "Content Security Policy")) {
				t.Errorf("browser error: %s", message)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stopProcess()
		cancel()
		logReader.Wait()
	})
	return browserTab{t, ctx}
}

func (tab browserTab) runActions(actions ...chromedp.Action[chromedp.Void]) {
	tab.t.Helper()
	require.NoError(tab.t, chromedp.Do(tab.ctx, actions...))
}

// clickAndWaitForPage clicks a link or submit button, and waits until the next page has loaded.
func (tab browserTab) clickAndWaitForPage(selector string) {
	tab.t.Helper()
	_, err := chromedp.RunResponse(tab.ctx, chromedp.Click(selector))
	require.NoError(tab.t, err, selector)
}

// waitUntil polls a JavaScript expression until it is truthy.
func (tab browserTab) waitUntil(expression string) {
	tab.t.Helper()
	wait.Until(tab.t, expression, func() bool {
		isTruthy, err := chromedp.Run(tab.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		return err == nil && isTruthy
	})
}

func (tab browserTab) waitForText(selector, text string) {
	tab.t.Helper()
	tab.waitUntil(fmt.Sprintf("document.querySelector(%q).textContent.includes(%q)", selector, text))
}

func publishTexts(t *testing.T, broker *leattest.Broker, topic string, texts ...string) {
	request := &leatv1.PublishRequest{Topic: topic}
	for _, text := range texts {
		request.Messages = append(request.Messages, &leatv1.Message{Text: text})
	}
	_, err := broker.Publish(t.Context(), request)
	require.NoError(t, err)
}

// rejectMessage turns the next message of the group "billing" of the topic "orders" into a dead letter.
func rejectMessage(t *testing.T, broker *leattest.Broker, reason string) {
	response, err := broker.Pull(t.Context(), &leatv1.PullRequest{Topic: "orders", Group: "billing"})
	require.NoError(t, err)
	require.Len(t, response.GetDeliveries(), 1)
	_, err = broker.Nack(t.Context(), &leatv1.NackRequest{
		Topic:     "orders",
		Group:     "billing",
		AckTokens: []string{response.GetDeliveries()[0].GetAckToken()},
		Action:    leatv1.NackAction_NACK_ACTION_REJECT,
		Reason:    reason,
	})
	require.NoError(t, err)
}
