package server_test

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/server"
)

func TestServerRejectsInvalidSettingsByName(t *testing.T) {
	t.Parallel()
	duplicateTopics := []server.Topic{{Name: "a"}, {Name: "a"}}
	for expected, option := range map[string]func(*server.Config){
		`durability must be .*, got "fast"`: func(c *server.Config) { c.Durability = "fast" },
		`namespace .*"a\{b}"`:               func(c *server.Config) { c.Namespace = "a{b}" },
		`namespace .*, got "a:b"`:           func(c *server.Config) { c.Namespace = "a:b" },
		"max-memory .*, got 512 bytes":      func(c *server.Config) { c.MaxMemory = 512 },
		"min-replicas .*, got 1":            func(c *server.Config) { c.MinReplicas = 1 },
		`listen "7450": .*HOST:PORT`:        func(c *server.Config) { c.Listen = []string{"7450"} },
		`listen ":0": a non-loopback`:       func(c *server.Config) { c.Listen = []string{":0"} },
		`http-listen ".*": a non-loopback`:  func(c *server.Config) { c.HTTPListen = "0.0.0.0:0" },
		"redis-file: open":                  func(c *server.Config) { c.RedisFile = filepath.Join(c.DataDir, "x") },
		`topics: .*got "a" twice`:           func(c *server.Config) { c.Topics = duplicateTopics },
		"allow-anonymous must be unset":     func(c *server.Config) { withStaticTokens(c); c.AllowAnonymous = true },
	} {
		assert.Regexp(t, expected, getStartupError(t, option).Error())
	}
}

func TestNewRejectsInvalidSecurityWithoutRevealingSecrets(t *testing.T) {
	t.Parallel()
	tokens := []server.Token{{Name: "shop", Secret: shopToken}}
	duplicateTokens := []server.Token{tokens[0], {Name: "b", Secret: shopToken}}
	rules := []server.Rule{{Callers: []string{"*"}}}
	invalidPatternRules := []server.Rule{{Callers: []string{"*"}, Publish: []string{"a, b"}}}
	emptyKeys := writeFile(t, t.TempDir(), "keys.json", []byte(`{"keys": []}`))
	for expected, security := range map[string]server.Security{
		"rules must not be empty":             {Tokens: tokens},
		"rules require authentication":        {Rules: rules},
		"tls-cert and tls-key must be set":    {TLSCert: "cert.pem"},
		"tls-cert and tls-key: open":          {TLSCert: "missing.pem", TLSKey: "missing.pem"},
		"jwt-issuer requires jwt-audience":    {JWTIssuer: "test", Rules: rules},
		"the URL must use https://":           {JWTIssuer: "test", JWTAudience: "leat", Rules: rules},
		"jwt-keys must contain at least one":  {JWTIssuer: "test", JWTAudience: "a", JWTKeys: emptyKeys, Rules: rules},
		"at least 16 characters, got 3":       {Tokens: []server.Token{{Name: "a", Secret: "abc"}}, Rules: rules},
		`same secret as "shop"`:               {Tokens: duplicateTokens, Rules: rules},
		`"token:other" matches no configured`: {Tokens: tokens, Rules: []server.Rule{newShopRule("token:other")}},
		`"shop" matches no configured`:        {Tokens: tokens, Rules: []server.Rule{newShopRule("shop")}},
		`publish .*"a, b"`:                    {Tokens: tokens, Rules: invalidPatternRules},
	} {
		err := getStartupError(t, func(config *server.Config) { config.Security = security })
		assert.Regexp(t, expected, err.Error())
		assert.NotContains(t, err.Error(), shopToken)
	}
}

func TestReadinessFollowsRedisAndLivenessDoesNot(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t, redistest.Options{})
	broker := brokertest.Start(t, redis.URL())
	waitForReadiness(t, broker, true)
	redis.Nodes()[0].Kill()
	waitForReadiness(t, broker, false)
	require.NoError(t, redis.Nodes()[0].Restart())
	waitForReadiness(t, broker, true)
}

func TestHealthAndReflectionNeedNoCredentialAndDoNotBlockShutdown(t *testing.T) {
	t.Parallel()
	broker, ctx := brokertest.Start(t, "", withStaticTokens), newContext(t, "")
	healthStream, err := healthv1.NewHealthClient(broker.Conn).Watch(ctx, &healthv1.HealthCheckRequest{})
	require.NoError(t, err)
	_, err = healthStream.Recv()
	require.NoError(t, err)

	reflectionStream, err := reflectionv1.NewServerReflectionClient(broker.Conn).ServerReflectionInfo(ctx)
	require.NoError(t, err)
	require.NoError(t, reflectionStream.Send(&reflectionv1.ServerReflectionRequest{
		MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{},
	}))
	response, err := reflectionStream.Recv()
	require.NoError(t, err)
	var serviceNames []string
	for _, service := range response.GetListServicesResponse().GetService() {
		serviceNames = append(serviceNames, service.GetName())
	}
	assert.Subset(t, serviceNames, []string{"leat.v1.BrokerService", "leat.v1.AdminService"})

	broker.Stop()
	_, err = reflectionStream.Recv()
	requireCode(t, codes.Unavailable, err)
}

func TestPublishAcceptsRequestsUpTo16MiB(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t, "")
	messages := slices.Repeat([]*leatv1.Message{{Data: make([]byte, 1_000_000)}}, 17)
	_, err := broker.Publish(newContext(t, ""), &leatv1.PublishRequest{Topic: "big", Messages: messages})
	requireCode(t, codes.ResourceExhausted, err)
	_, err = broker.Publish(newContext(t, ""), &leatv1.PublishRequest{Topic: "big", Messages: messages[:16]})
	require.NoError(t, err)
}

func TestListenReplacesOnlyStaleUnixSocket(t *testing.T) {
	t.Parallel()
	directory, err := os.MkdirTemp("/tmp", "leat-") // t.TempDir can be too long for a socket path
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(directory) })
	withSocket := func(path string) func(*server.Config) {
		return func(config *server.Config) { config.Listen = []string{"unix://" + path} }
	}
	socketPath := filepath.Join(directory, "leat.sock")
	staleListener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketPath})
	require.NoError(t, err)
	staleListener.SetUnlinkOnClose(false)
	require.NoError(t, staleListener.Close())
	// A child process that a parallel test is starting inherits the socket until its exec.
	wait.Until(t, "the socket rejects connections", func() bool {
		conn, err := net.Dial("unix", socketPath)
		return err != nil || conn.Close() != nil
	})

	broker := brokertest.Start(t, "", withSocket(socketPath))
	for _, pathInUse := range []string{socketPath, writeFile(t, directory, "notes", []byte("content"))} {
		assert.ErrorContains(t, getStartupError(t, withSocket(pathInUse)), "in use")
	}
	require.NoError(t, publishMessages(newContext(t, ""), broker.Conn, "orders", 1))
	info, err := os.Stat(socketPath)
	require.NoError(t, err)
	assert.EqualValues(t, 0o660, info.Mode().Perm())
}

func TestRunAppliesDeclaredTopicsAtEveryStart(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	withTopics := func(partitionCount int32, ackTimeout time.Duration) func(*server.Config) {
		topicConfig := &leatv1.TopicConfig{Partitions: &partitionCount}
		group := server.Group{Name: "billing", Config: &leatv1.GroupConfig{AckTimeout: durationpb.New(ackTimeout)}}
		return func(config *server.Config) {
			config.DataDir = dataDir
			config.AutoCreate = false
			config.Topics = []server.Topic{
				{Name: "defaults"},
				{Name: "orders", Config: topicConfig, Groups: []server.Group{group}},
			}
		}
	}
	for runIndex, ackTimeout := range []time.Duration{time.Minute, time.Hour} {
		broker, ctx := brokertest.Start(t, "", withTopics(2, ackTimeout)), newContext(t, "")
		require.NoError(t, publishMessages(ctx, broker.Conn, "orders", 1))
		requireCode(t, codes.NotFound, publishMessages(ctx, broker.Conn, "undeclared", 1))
		_, err := broker.Pull(ctx, &leatv1.PullRequest{Topic: "orders", Group: "undeclared"})
		requireCode(t, codes.NotFound, err)
		response, err := broker.GetGroup(ctx, &leatv1.GetGroupRequest{Topic: "orders", Group: "billing"})
		require.NoError(t, err)
		assert.Equal(t, ackTimeout, response.GetGroup().GetConfig().GetAckTimeout().AsDuration())
		assert.EqualValues(t, runIndex+1, response.GetGroup().GetStats().GetReady())
		broker.Stop()
	}
	assert.Regexp(t, `topic "orders".*partitions`, getStartupError(t, withTopics(3, time.Hour)).Error())
}
