package client_test

import (
	"context"
	"crypto/ed25519"
	"encoding/json/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/client"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/server"
)

func TestSubscribeRetriesWhileBrokerCannotReachJWKS(t *testing.T) {
	t.Parallel()
	_, privateKey, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	key := jose.JSONWebKey{Key: privateKey, KeyID: "test", Algorithm: string(jose.EdDSA)}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil)
	require.NoError(t, err)
	token, err := jwt.Signed(signer).Claims(jwt.Claims{
		Issuer:   "test",
		Subject:  "worker",
		Audience: jwt.Audience{"leat"},
		Expiry:   jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}).Serialize()
	require.NoError(t, err)
	var isJWKSAvailable atomic.Bool
	jwks := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !isJWKSAvailable.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		assert.NoError(t, json.MarshalWrite(w, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.Public()}}))
	}))
	t.Cleanup(jwks.Close)

	redisURL := redistest.Start(t, redistest.Options{}).URL()
	publisher := connectClient(t, brokertest.Start(t, redisURL).Addr)
	publishPayloads(t, publisher, "job")

	// brokertest.Start would wait for readiness, which requires the JWKS.
	config := newServerConfig()
	config.Listen = []string{newSocketAddr(t)}
	config.Redis = redisURL
	config.Security = server.Security{
		JWTIssuer:   "test",
		JWTAudience: "leat",
		JWTKeys:     jwks.URL,
		Rules:       []server.Rule{{Callers: []string{"jwt:worker"}, Subscribe: []string{topic}}},
	}
	broker, err := server.New(config)
	require.NoError(t, err)
	runErr := make(chan error, 1)
	go func() { runErr <- broker.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-runErr) })

	var rpcCount atomic.Int64
	worker := connectClient(t, config.Listen[0], client.WithTokenSource(func(context.Context) (string, error) {
		rpcCount.Add(1)
		return token, nil
	}))
	subscription := startSubscription(t, worker, ackMessage, client.MaxMessages(1))
	wait.Until(t, "Subscribe has retried", func() bool { return rpcCount.Load() > 3 })
	isJWKSAvailable.Store(true)
	require.NoError(t, subscription.waitForResult(t))
	require.EqualValues(t, 1, getGroupStats(t, publisher).GetAcked())
}
