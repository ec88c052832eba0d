package client_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/internal/testutil/certtest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

const shopToken = "a-test-token-of-at-least-the-minimum-length"

func TestConnectAuthenticatesWithTokenOrClientCertificate(t *testing.T) {
	t.Parallel()
	writePEM := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "pem")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return path
	}
	authority := certtest.NewAuthority()
	brokerCert := authority.IssueLoopback("broker")
	addr := leattest.Start(t, func(config *server.Config) {
		config.Security = server.Security{
			TLSCert:     writePEM(brokerCert.CertPEM),
			TLSKey:      writePEM(brokerCert.KeyPEM),
			TLSClientCA: writePEM(authority.CertPEM),
			Tokens:      []server.Token{{Name: "shop", Secret: shopToken}},
			Rules: []server.Rule{
				{Callers: []string{"token:shop"}, Publish: []string{topic}},
				{Callers: []string{"cert:*"}, Subscribe: []string{topic}},
			},
		}
	}).Addr

	var token atomic.Value
	token.Store("wrong")
	shop := connectClient(t, addr, client.WithTLS(authority.ClientConfig()),
		client.WithTokenSource(func(context.Context) (string, error) { return token.Load().(string), nil }))
	_, err := shop.Publish(t.Context(), topic, newMessage("rejected"))
	require.ErrorIs(t, err, client.ErrUnauthenticated)
	token.Store(shopToken)
	publishPayloads(t, shop, "accepted")
	require.ErrorIs(t, shop.Subscribe(t.Context(), topic, group, ackMessage), client.ErrPermissionDenied)

	worker := connectClient(t, addr, client.WithTLS(authority.ClientConfig(authority.IssueLoopback("worker"))))
	require.NoError(t, worker.Subscribe(t.Context(), topic, group, ackMessage, client.MaxMessages(1)))
	withOtherCA := connectClient(t, addr, client.WithTLS(certtest.NewAuthority().ClientConfig()))
	require.ErrorIs(t, withOtherCA.Ping(t.Context()), client.ErrUnavailable)
}

func TestSubscribeRetriesOnlyTokenSourceThatHasSucceeded(t *testing.T) {
	t.Parallel()
	var isFailing atomic.Bool
	var failureCount atomic.Int64
	c := connectClient(t, leattest.Start(t).Addr, client.WithTokenSource(func(context.Context) (string, error) {
		if isFailing.Load() {
			failureCount.Add(1)
			return "", errors.New("the issuer returned 503")
		}
		return shopToken, nil
	}))
	isFailing.Store(true)
	require.ErrorIs(t, c.Subscribe(t.Context(), topic, group, ackMessage), client.ErrUnauthenticated)
	isFailing.Store(false)
	publishPayloads(t, c, "job")

	isFailing.Store(true)
	subscription := startSubscription(t, c, ackMessage, client.MaxMessages(1))
	wait.Until(t, "Subscribe has retried", func() bool { return failureCount.Load() > 3 })
	isFailing.Store(false)
	require.NoError(t, subscription.waitForResult(t))
	require.EqualValues(t, 1, getGroupStats(t, c).GetAcked())
}
