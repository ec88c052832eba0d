package redisconn

import (
	"bytes"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/certtest"
)

func TestParseURLAcceptsEachTopology(t *testing.T) {
	auth := credentials{"u", "p"}
	for rawURL, expected := range map[string]target{
		"redis://h":                       {addrs: []string{"h:6379"}},
		"redis://:p%40ss@[::1]:7/3":       {addrs: []string{"[::1]:7"}, db: 3, credentials: credentials{"", "p@ss"}},
		"redis://u:p@a:1?addr=b:2&addr=c": {addrs: []string{"a:1", "b:2", "c:6379"}, credentials: auth},
		"unix://u:p@/run/redis.sock?db=2": {addrs: []string{"/run/redis.sock"}, db: 2, credentials: auth},
		"redis://s:sp@h?master_name=m&username=u&password=p": {
			addrs: []string{"h:26379"}, masterName: "m", sentinelCredentials: credentials{"s", "sp"}, credentials: auth,
		},
	} {
		actual, err := parseURL(" " + rawURL + "\r\n")
		require.NoError(t, err, rawURL)
		require.Equal(t, expected, *actual, rawURL)
	}
}

func TestParseURLErrorsOmitPassword(t *testing.T) {
	for _, rawURL := range []string{
		"", "h:6379", "http://u:hunter2@h", "redis://", "unix://relative", "redis://u:hunter2@a:1,b:2",
		"redis://u:hunter2/x@h", "redis://u:1/hunter2@h", "redis://u:1?hunter2@h", "redis://u:1#hunter2@h",
		"redis://u:hunter2%@h", "redis://h?password=a&hunter2", "redis://u:hunter2@h/-1",
		"redis://u:hunter2@h?master_name=", "redis://u:hunter2@h?tls_ca_file=ca.pem",
		"rediss://u:hunter2@h?tls_ca_file=missing", "rediss://u:hunter2@h?tls_ca_file=url.go",
		"rediss://u:hunter2@h?tls_cert_file=url.go", "rediss://u:hunter2@h?tls_cert_file=url.go&tls_key_file=url.go",
	} {
		_, err := parseURL(rawURL)
		require.ErrorContains(t, err, "--redis", rawURL)
		require.NotContains(t, err.Error(), "hunter2", rawURL)
	}
}

func TestNewTLSConfigReadsFilesWithBOMAndCRLF(t *testing.T) {
	authority := certtest.NewAuthority()
	pair := authority.IssueLoopback("broker")
	query := url.Values{}
	for name, pem := range map[string][]byte{
		"tls_ca_file": authority.CertPEM, "tls_cert_file": pair.CertPEM, "tls_key_file": pair.KeyPEM,
	} {
		query.Set(name, filepath.Join(t.TempDir(), name))
		content := append([]byte("\uFEFF"), bytes.ReplaceAll(pem, []byte("\n"), []byte("\r\n"))...)
		require.NoError(t, os.WriteFile(query.Get(name), content, 0o600))
	}
	config, err := newTLSConfig(query)
	require.NoError(t, err)
	require.True(t, config.RootCAs.Equal(authority.ClientConfig().RootCAs))
}
