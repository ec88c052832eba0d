package server_test

import (
	"crypto/x509"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/certtest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/server"
)

func withTLS(t *testing.T, directory string, authority *certtest.KeyPair) func(*server.Config) {
	pair := authority.IssueLoopback("broker")
	return func(config *server.Config) {
		config.Security.TLSCert = writeFile(t, directory, "cert.pem", pair.CertPEM)
		config.Security.TLSKey = writeFile(t, directory, "key.pem", pair.KeyPEM)
	}
}

func TestTLSReloadsCertificateOnBothPorts(t *testing.T) {
	t.Parallel()
	directory, ctx := t.TempDir(), newContext(t, "")
	oldCA, newCA := certtest.NewAuthority(), certtest.NewAuthority()
	logFile, err := os.Create(filepath.Join(directory, "leat.log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = logFile.Close() })
	broker := brokertest.Start(t, "", withTLS(t, directory, oldCA), func(config *server.Config) {
		config.Logger = slog.New(slog.NewTextHandler(logFile, nil))
	})
	probeURL := "https://" + broker.HTTPAddr + "/readyz"
	oldConn := dialBroker(t, broker.Addr, oldCA.ClientConfig())
	require.NoError(t, publishMessages(ctx, oldConn, "orders", 1))
	requireCode(t, codes.Unavailable, publishMessages(ctx, broker.Conn, "orders", 1)) // without TLS

	newPair := newCA.IssueLoopback("broker")
	writeFile(t, directory, "cert.pem", newPair.CertPEM)
	wait.Until(t, "the broker has read the new certificate with the old key", func() bool {
		logOutput, err := os.ReadFile(logFile.Name())
		return err == nil && strings.Contains(string(logOutput), "keeping its previous content")
	})
	require.Equal(t, http.StatusOK, getHTTPStatus(probeURL, oldCA.ClientConfig()))

	writeFile(t, directory, "key.pem", newPair.KeyPEM)
	wait.UntilEqual(t, http.StatusOK, func() int { return getHTTPStatus(probeURL, newCA.ClientConfig()) })
	require.NoError(t, publishMessages(ctx, dialBroker(t, broker.Addr, newCA.ClientConfig()), "orders", 1))
	require.NoError(t, publishMessages(ctx, oldConn, "orders", 1))
}

func TestClientCertificateAuthenticatesWhileValid(t *testing.T) {
	t.Parallel()
	directory, authority := t.TempDir(), certtest.NewAuthority()
	broker := brokertest.Start(t, "", withTLS(t, directory, authority), func(config *server.Config) {
		const byteOrderMark = "\ufeff" // some Windows editors write one
		config.Security.TLSClientCA = writeFile(t, directory, "ca.pem", []byte(byteOrderMark+string(authority.CertPEM)))
		config.Security.Rules = []server.Rule{newShopRule("cert:spiffe://example.org/ns/shop/*", "cert:till")}
	})
	issueSPIFFE := func(path string, expiryTime time.Time) *certtest.KeyPair {
		id := &url.URL{Scheme: "spiffe", Host: "example.org", Path: path}
		return authority.Issue(&x509.Certificate{URIs: []*url.URL{id}, NotAfter: expiryTime})
	}
	dialWith := func(pairs ...*certtest.KeyPair) *grpc.ClientConn {
		return dialBroker(t, broker.Addr, authority.ClientConfig(pairs...))
	}
	inOneHour := time.Now().Add(time.Hour)
	shopConn := dialWith(issueSPIFFE("/ns/shop/sa/web", inOneHour))
	for name, c := range map[string]struct {
		conn     *grpc.ClientConn
		expected codes.Code
	}{
		"SPIFFE ID":       {shopConn, codes.OK},
		"common name":     {dialWith(authority.IssueLoopback("till")), codes.OK},
		"other namespace": {dialWith(issueSPIFFE("/ns/bank/sa/web", inOneHour)), codes.PermissionDenied},
		// Go's TLS client does not send a certificate whose CA the server has not listed.
		"other CA":       {dialWith(certtest.NewAuthority().IssueLoopback("till")), codes.Unauthenticated},
		"no certificate": {dialWith(), codes.Unauthenticated},
	} {
		t.Run(name, func(t *testing.T) {
			requireCode(t, c.expected, publishMessages(newContext(t, ""), c.conn, "shop.a", 1))
		})
	}

	requireCredentialExpires(t, func(expiryTime time.Time) (*grpc.ClientConn, string) {
		return dialWith(issueSPIFFE("/ns/shop/sa/job", expiryTime)), ""
	})

	stream := subscribeToChannel(t, shopConn, "", "shop.news")
	writeFile(t, directory, "ca.pem", certtest.NewAuthority().CertPEM)
	requireCode(t, codes.Unauthenticated, waitForStreamEnd(stream))
}
