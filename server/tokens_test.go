package server_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/server"
)

func TestRulesApplyToCallsStreamsAndLists(t *testing.T) {
	t.Parallel()
	broker := brokertest.Start(t, "", withStaticTokens)
	conn, shopCtx, rootCtx := broker.Conn, newContext(t, shopToken), newContext(t, rootToken)
	for _, topic := range []string{"bank.a", "shop.a", "shop.b", "zoo.a"} {
		require.NoError(t, publishMessages(rootCtx, conn, topic, 1))
	}
	for _, token := range []string{"", shopToken + "x"} {
		requireCode(t, codes.Unauthenticated, publishMessages(newContext(t, token), conn, "shop.a", 1))
		_, err := openStream(newContext(t, token), conn, &leatv1.SubscribeRequest{Topic: "shop.a"})
		requireCode(t, codes.Unauthenticated, err)
	}
	require.NoError(t, publishMessages(shopCtx, conn, "shop.a", 1))
	requireCode(t, codes.PermissionDenied, publishMessages(shopCtx, conn, "bank.new", 1))
	_, err := broker.GetTopic(rootCtx, &leatv1.GetTopicRequest{Topic: "bank.new"})
	requireCode(t, codes.NotFound, err) // the denied call has not created its topic
	_, err = broker.PurgeTopic(shopCtx, &leatv1.PurgeTopicRequest{Topic: "shop.a"})
	requireCode(t, codes.PermissionDenied, err)
	_, err = openStream(shopCtx, conn, &leatv1.SubscribeRequest{Channels: []string{"*"}})
	requireCode(t, codes.PermissionDenied, err)
	subscribeToChannel(t, conn, shopToken, "shop.*")

	var names []string
	request := &leatv1.ListTopicsRequest{PageSize: 1}
	for hasMore := true; hasMore; hasMore = request.GetPageToken() != "" {
		page, err := broker.ListTopics(shopCtx, request)
		require.NoError(t, err)
		for _, topic := range page.GetTopics() {
			names = append(names, topic.GetName())
		}
		request.PageToken = page.GetNextPageToken()
	}
	require.Equal(t, []string{"shop.a", "shop.b"}, names)
}

func TestTokenRevocationEndsStreamsAndPulls(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	tokenPath := writeFile(t, directory, "token", []byte(shopToken+"\n"))
	broker := brokertest.Start(t, "", withStaticTokens, func(config *server.Config) {
		config.Security.Tokens[0] = server.Token{Name: "shop", File: tokenPath}
	})
	shopStream := subscribeToChannel(t, broker.Conn, shopToken, "shop.news")
	rootStream := subscribeToChannel(t, broker.Conn, rootToken, "shop.news")
	pullResult := make(chan error, 1)
	go func() {
		request := &leatv1.PullRequest{Topic: "shop.a", Group: "g", Wait: durationpb.New(50 * time.Second)}
		_, err := broker.Pull(newContext(t, shopToken), request)
		pullResult <- err
	}()

	const rotatedToken = "the-next-secret-of-the-shop"
	writeFile(t, directory, "token", []byte(rotatedToken))
	requireCode(t, codes.Unauthenticated, waitForStreamEnd(shopStream))
	requireCode(t, codes.Unauthenticated, <-pullResult)

	shopStream = subscribeToChannel(t, broker.Conn, rotatedToken, "shop.news")
	require.NoError(t, os.Remove(tokenPath))
	requireCode(t, codes.Unauthenticated, waitForStreamEnd(shopStream))

	request := &leatv1.PublishRequest{Channel: "shop.news", Messages: []*leatv1.Message{{}}}
	_, err := broker.Publish(newContext(t, rootToken), request)
	require.NoError(t, err)
	require.Equal(t, "shop.news", receiveDelivery(t, rootStream).GetChannel())
}

func TestLimitsApplyToEachCallerSeparately(t *testing.T) {
	t.Parallel()
	limits := server.Limits{PublishRate: 1, MaxStreams: 1}
	for name, c := range map[string]struct {
		token  string
		option func(*server.Config)
	}{
		"anonymous": {"", func(config *server.Config) { config.Security.Limits = limits }},
		"rule": {shopToken, func(config *server.Config) {
			withStaticTokens(config)
			config.Security.Rules[0].Limits = limits
		}},
	} {
		t.Run(name, func(t *testing.T) {
			broker, ctx := brokertest.Start(t, "", c.option), newContext(t, c.token)
			require.NoError(t, publishMessages(ctx, broker.Conn, "shop.a", 500))
			requireCode(t, codes.ResourceExhausted, publishMessages(ctx, dialBroker(t, broker.Addr, nil), "shop.a", 1))

			request := &leatv1.SubscribeRequest{Channels: []string{"shop.news"}}
			firstStreamCtx, closeFirstStream := context.WithCancel(ctx)
			defer closeFirstStream()
			_, err := openStream(firstStreamCtx, broker.Conn, request)
			require.NoError(t, err)
			_, err = openStream(ctx, broker.Conn, request)
			requireCode(t, codes.ResourceExhausted, err)
			if c.token != "" {
				require.NoError(t, publishMessages(newContext(t, rootToken), broker.Conn, "shop.a", 1))
				subscribeToChannel(t, broker.Conn, rootToken, "shop.news")
			}
			closeFirstStream()
			wait.Until(t, "the closed stream no longer counts", func() bool {
				_, err := openStream(ctx, broker.Conn, request)
				return err == nil
			})
		})
	}
}
