package redisconn

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

func TestOpenErrorNamesRemedyAndNoSecret(t *testing.T) {
	t.Parallel()
	sentinel := redistest.Start(t, redistest.Options{Topology: redistest.Sentinel, ACL: "+@all"})
	withTLS := redistest.Start(t, redistest.Options{TLS: true})
	cacheArgs := []string{"--appendonly", "no", "--maxmemory-policy", "allkeys-lfu"}
	cache := redistest.Start(t, redistest.Options{ACL: "+@all -config", Args: cacheArgs})
	cacheProxy := redistest.StartProxy(t, redistest.Start(t, redistest.Options{Args: cacheArgs}).Nodes()[0],
		"maxmemory_policy")
	formatURL := func(user, password string, n *redistest.Node) string {
		return fmt.Sprintf("redis://%s:%s@%s", user, password, n.Addr())
	}
	primary, replica := sentinel.Nodes()[0], sentinel.Nodes()[1]
	for _, c := range []struct{ url, expected string }{
		{cache.URL(), "appendonly yes"},
		{cache.URL(), "noeviction"},
		{cache.URL(), "--durability relaxed"},
		{cacheProxy.URL(), "noeviction"},
		{strings.Replace(sentinel.URL(), "=main", "=other", 1), "master_name"},
		{strings.Replace(sentinel.URL(), redistest.Password, "secret-typo", 1), "?password="},
		{strings.Replace(sentinel.URL(), redistest.SentinelPassword, "secret-typo", 1), "is for the Sentinels"},
		{formatURL("", redistest.SentinelPassword, sentinel.Sentinels()[0]), "?master_name="},
		{formatURL(redistest.User, "secret-typo", primary), "password"},
		{formatURL(redistest.User, redistest.Password, replica), "is a replica"},
		{formatURL(redistest.User, redistest.Password, primary) + "?master_name=m", "not a Sentinel"},
		{"redis://" + withTLS.Nodes()[0].Addr(), "rediss://"},
		{"rediss://" + withTLS.Nodes()[0].Addr(), "tls_ca_file"},
		{withTLS.URL() + "&tls_server_name=other", "tls_server_name"},
		{"unix://" + filepath.Join(os.TempDir(), "leat-missing", "redis.sock"), "no such file"},
	} {
		_, err := Open(t.Context(), Options{URL: c.url})
		require.ErrorContains(t, err, c.expected, c.url)
		require.NotContains(t, err.Error(), "secret", c.url)
	}
}

func TestOpenRejectsDisabledWaitOnlyIfWritesNeedIt(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]redistest.Options{
		"renamed": {Args: []string{"--rename-command", "WAIT", "OTHER"}},
		"ACL":     {ACL: "~* +@all -wait"},
	} {
		t.Run(name, func(t *testing.T) {
			r := redistest.Start(t, options)
			_, err := Open(t.Context(), Options{URL: r.URL(), Relaxed: true, MinReplicas: 1})
			require.ErrorContains(t, err, "does not allow WAIT")
			conn := connect(t, r.URL(), defaultOptions)
			requireResult(t, conn, durableIncr, "k", 1)

			startReplication(t, redistest.Start(t, options).Nodes()[0], r.Nodes()[0])
			waitUntilInfoExpires(t)
			err = tryCall(t, conn, durableIncr, "k")
			require.ErrorIs(t, err, apierror.Internal)
			require.ErrorContains(t, err, "does not allow WAIT")
			_, err = Open(t.Context(), Options{URL: r.URL(), MinReplicas: MinReplicasAuto})
			require.ErrorContains(t, err, "--min-replicas 0")
			requireResult(t, connect(t, r.URL(), Options{MinReplicas: 0}), durableIncr, "other", 1)
		})
	}
}

func TestCheckServerRejectsOldVersionEvenIfRelaxed(t *testing.T) {
	conn := &Conn{options: Options{Relaxed: true}}
	checkVersion := func(version string) error {
		return conn.checkServer("h:1", newNodeInfo(infoFields{"redis_version": version, "role": "master"}, time.Now()))
	}
	require.ErrorContains(t, checkVersion("6.2.14"), "is Redis 6.2.14: leat requires Redis 7.0")
	require.NoError(t, checkVersion("10.0.0"))
}
