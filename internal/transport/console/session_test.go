package console_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/certtest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/leattest"
	"github.com/leatmq/leat/server"
)

// invalidTokens are empty, unknown, not a valid header value, and too long for a cookie.
var invalidTokens = []string{"", "wrong", "wröng\x00", strings.Repeat("x", 5000)}

func writeTempFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func (c *consoleClient) signIn(token string) page {
	return c.post("signin", url.Values{"token": {token}})
}

// requireSignInRejected checks that no invalid token is accepted or changes the cookie.
func (c *consoleClient) requireSignInRejected() {
	c.t.Helper()
	for _, token := range invalidTokens {
		response := c.signIn(token).requireResponse(http.StatusUnauthorized, "Sign in")
		assert.Equal(c.t, "/signin", response.url.Path, "token %.20q was accepted", token)
		assert.Empty(c.t, response.header.Values("Set-Cookie"), "token %.20q", token)
	}
}

func TestSignInGrantsThePermissionsOfTheToken(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t, enableTokenAuth)
	client := newConsoleClient(t, broker)
	for _, path := range []string{"", "summary", "status", "topic?topic=shop.orders", "messages?topic=shop.orders"} {
		client.get(path).requireResponse(http.StatusUnauthorized, "Sign in")
	}
	client.requireSignInRejected()

	client.post("signin", url.Values{"token": {" " + shopToken + "\n"}, "next": {"topic?topic=shop.orders"}}).
		requireResponse(http.StatusOK, "shop.orders", "Retained messages", "Sign out").assertOmits("odd")
	client.get("").requireResponse(http.StatusOK, "shop.orders").assertOmits("payroll")
	client.get("summary").requireResponse(http.StatusOK, "Topics 1")
	client.get("topic?topic=payroll").requireResponse(http.StatusForbidden)

	// The console must show the error that gRPC returns for the same token and call.
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+shopToken)
	getDenialMessage := func(_ any, err error) string {
		require.Equal(t, codes.PermissionDenied, status.Code(err))
		return status.Convert(err).Message()
	}
	subscribeDenial := getDenialMessage(broker.ListMessages(ctx, &leatv1.ListMessagesRequest{Topic: "shop.orders"}))
	publishDenial := getDenialMessage(broker.Publish(ctx, &leatv1.PublishRequest{
		Topic: "shop.orders", Messages: []*leatv1.Message{{}},
	}))
	adminDenial := getDenialMessage(broker.PurgeTopic(ctx, &leatv1.PurgeTopicRequest{Topic: "shop.orders"}))
	client.get("messages?topic=shop.orders").requireResponse(http.StatusForbidden, subscribeDenial)
	client.get("events?topic=shop.orders").
		requireResponse(http.StatusOK, strings.ReplaceAll(subscribeDenial, `"`, `\"`))
	client.post("publish", url.Values{"topic": {"shop.orders"}}).requireResponse(http.StatusForbidden, publishDenial)
	client.post("action", url.Values{"action": {"purge"}, "topic": {"shop.orders"}, "confirmed": {""}}).
		requireResponse(http.StatusForbidden, adminDenial)

	client.post("signout", nil).requireResponse(http.StatusUnauthorized, "Sign in")
	client.header.Set("Authorization", "Bearer "+shopToken)
	client.get("").requireResponse(http.StatusOK, "shop.orders")
}

func TestSignInAcceptsNewTokenAfterRotation(t *testing.T) {
	t.Parallel()
	const newToken = "the-token-after-the-rotation-0123456789"
	tokenFile := writeTempFile(t, []byte(shopToken))
	client := newConsoleClient(t, leattest.Start(t, enableTokenAuth, func(config *server.Config) {
		config.Security.Tokens = []server.Token{{Name: "shop", File: tokenFile}}
	}))
	client.signIn(shopToken).requireResponse(http.StatusOK, "shop.orders")

	require.NoError(t, os.Rename(writeTempFile(t, []byte(newToken)), tokenFile))
	wait.UntilEqual(t, http.StatusUnauthorized, func() int { return client.get("").statusCode })
	client.signIn(newToken).requireResponse(http.StatusOK, "shop.orders")
}

func TestSignInKeepsValidCookieWhenTokenIsInvalid(t *testing.T) {
	t.Parallel()
	client := newConsoleClient(t, leattest.Start(t, enableTokenAuth))
	client.signIn(shopToken).requireResponse(http.StatusOK, "shop.orders")
	client.requireSignInRejected()
	client.get("").requireResponse(http.StatusOK, "shop.orders")
}

func TestSignInIgnoresAuthorizationHeader(t *testing.T) {
	t.Parallel()
	client := newConsoleClient(t, leattest.Start(t, enableTokenAuth))
	client.header.Set("Authorization", "Bearer "+shopToken)
	client.requireSignInRejected()
	client.header.Set("Authorization", "Bearer revoked")
	client.signIn(shopToken).requireResponse(http.StatusOK, "shop.orders")
}

func TestSignInRedirectsLocallyAndSetsHTTPOnlyCookie(t *testing.T) {
	t.Parallel()
	client := newConsoleClient(t, leattest.Start(t, enableTokenAuth))
	client.httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, next := range []string{"//other.example", "https://other.example", `\\other.example`, "../x"} {
		response := client.post("signin", url.Values{"token": {shopToken}, "next": {next}}).
			requireResponse(http.StatusSeeOther)
		assert.Equal(t, "./", response.header.Get("Location"), "next=%s", next)
		cookie, err := http.ParseSetCookie(response.header.Get("Set-Cookie"))
		require.NoError(t, err)
		assert.True(t, cookie.HttpOnly)
		assert.Equal(t, http.SameSiteStrictMode, cookie.SameSite)
	}
}

func TestConsoleAuthenticatesClientCertificate(t *testing.T) {
	t.Parallel()
	authority := certtest.NewAuthority()
	serverCertificate := authority.IssueLoopback("broker")
	broker := leattest.Start(t, enableTokenAuth, func(config *server.Config) {
		config.Security.TLSCert = writeTempFile(t, serverCertificate.CertPEM)
		config.Security.TLSKey = writeTempFile(t, serverCertificate.KeyPEM)
		config.Security.TLSClientCA = writeTempFile(t, authority.CertPEM)
		config.Security.Rules = append(config.Security.Rules,
			server.Rule{Callers: []string{"cert:accounts"}, Admin: []string{"payroll"}})
	})
	client := newConsoleClient(t, broker)
	client.baseURL = "https://" + broker.HTTPAddr + "/"
	client.httpClient.Transport = &http.Transport{TLSClientConfig: authority.ClientConfig()}
	client.get("").requireResponse(http.StatusUnauthorized, "Sign in")

	clientCertificate := authority.IssueLoopback("accounts")
	client.httpClient.Transport = &http.Transport{TLSClientConfig: authority.ClientConfig(clientCertificate)}
	client.requireSignInRejected()
	client.get("").requireResponse(http.StatusOK, "payroll").assertOmits("shop.orders")
}
