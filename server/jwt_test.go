package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/server"
)

type signingKey struct{ jose.JSONWebKey }

func newSigningKey() signingKey {
	_, privateKey, _ := ed25519.GenerateKey(nil)
	return signingKey{jose.JSONWebKey{Key: privateKey, KeyID: rand.Text(), Algorithm: string(jose.EdDSA)}}
}

func (k signingKey) encodeKeySet(t *testing.T) []byte {
	keySet, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{k.Public()}})
	require.NoError(t, err)
	return keySet
}

// signToken returns a JWT whose claims are valid unless options modify them.
func (k signingKey) signToken(t *testing.T, issuer string, options ...func(*jwt.Claims)) string {
	t.Helper()
	claims := jwt.Claims{Issuer: issuer, Subject: "shop-1", Audience: jwt.Audience{"leat"}, Expiry: addToNow(time.Hour)}
	for _, applyOption := range options {
		applyOption(&claims)
	}
	key := jose.SigningKey{Algorithm: jose.SignatureAlgorithm(k.Algorithm), Key: k.JSONWebKey}
	signer, err := jose.NewSigner(key, nil)
	require.NoError(t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	require.NoError(t, err)
	return token
}

func addToNow(offset time.Duration) *jwt.NumericDate {
	return jwt.NewNumericDate(time.Now().Add(offset))
}

func withIssuer(issuer, keys string) func(*server.Config) {
	return func(config *server.Config) {
		withStaticTokens(config)
		config.Security.JWTIssuer = issuer
		config.Security.JWTAudience = "leat"
		config.Security.JWTKeys = keys
		config.Security.Rules = append(config.Security.Rules, newShopRule("jwt:shop-*"))
	}
}

// startIssuer serves OpenID discovery and keySet. While keySet is nil, the key set URL returns 503.
func startIssuer(t *testing.T, keySet *atomic.Pointer[[]byte]) (url string) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/.well-known/openid-configuration" {
			fmt.Fprintf(w, `{"issuer": "http://%s", "jwks_uri": "http://%[1]s/keys"}`, r.Host)
		} else if document := keySet.Load(); document != nil {
			_, _ = w.Write(*document)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(issuer.Close)
	return issuer.URL
}

func TestJWTAuthenticatesOnlyWithValidSignatureAndClaims(t *testing.T) {
	t.Parallel()
	key := newSigningKey()
	broker := brokertest.Start(t, "", withIssuer("test", writeFile(t, t.TempDir(), "keys.json", key.encodeKeySet(t))))
	signWith := func(option func(*jwt.Claims)) string { return key.signToken(t, "test", option) }
	publishWith := func(token string) error { return publishMessages(newContext(t, token), broker.Conn, "shop.a", 1) }
	require.NoError(t, publishWith(key.signToken(t, "test")))
	for _, staticTokenName := range []string{"root", "token:root"} {
		token := signWith(func(c *jwt.Claims) { c.Subject = staticTokenName })
		requireCode(t, codes.PermissionDenied, publishWith(token))
	}

	keyWithSameID := newSigningKey()
	keyWithSameID.KeyID = key.KeyID
	hmacKey := key
	hmacKey.Key = []byte(key.Public().Key.(ed25519.PublicKey))
	hmacKey.Algorithm = string(jose.HS256)
	for expected, token := range map[string]string{
		"not signed":       keyWithSameID.signToken(t, "test"),
		"not recognized":   hmacKey.signToken(t, "test"),
		"iss must equal":   key.signToken(t, "other"),
		"aud must contain": signWith(func(c *jwt.Claims) { c.Audience = jwt.Audience{"other"} }),
		"a sub claim":      signWith(func(c *jwt.Claims) { c.Subject = "" }),
		"an exp claim":     signWith(func(c *jwt.Claims) { c.Expiry = nil }),
		"expired at":       signWith(func(c *jwt.Claims) { c.Expiry = addToNow(-time.Second) }),
		"not valid before": signWith(func(c *jwt.Claims) { c.NotBefore = addToNow(time.Hour) }),
	} {
		err := publishWith(token)
		requireCode(t, codes.Unauthenticated, err)
		require.ErrorContains(t, err, expected)
	}

	requireCredentialExpires(t, func(expiryTime time.Time) (*grpc.ClientConn, string) {
		return broker.Conn, signWith(func(c *jwt.Claims) { c.Expiry = jwt.NewNumericDate(expiryTime) })
	})
}

func TestJWTKeysFileChangeEndsStreamsOfRemovedKey(t *testing.T) {
	t.Parallel()
	for name, replacement := range map[string][]byte{
		"other key": newSigningKey().encodeKeySet(t),
		"empty set": []byte(`{"keys": []}`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			key, directory := newSigningKey(), t.TempDir()
			keysPath := writeFile(t, directory, "keys.json", key.encodeKeySet(t))
			broker := brokertest.Start(t, "", withIssuer("test", keysPath))
			stream := subscribeToChannel(t, broker.Conn, key.signToken(t, "test"), "shop.news")
			writeFile(t, directory, "keys.json", replacement)
			requireCode(t, codes.Unauthenticated, waitForStreamEnd(stream))
		})
	}
}

func TestJWTKeysAreDiscoveredAndRefreshed(t *testing.T) {
	t.Parallel()
	oldKey, newKey := newSigningKey(), newSigningKey()
	var keySet atomic.Pointer[[]byte]
	keySet.Store(new(oldKey.encodeKeySet(t)))
	issuerURL := startIssuer(t, &keySet)
	broker := brokertest.Start(t, "", withIssuer(issuerURL, ""))
	stream := subscribeToChannel(t, broker.Conn, oldKey.signToken(t, issuerURL), "shop.news")

	keySet.Store(new(newKey.encodeKeySet(t)))
	require.NoError(t, publishMessages(newContext(t, newKey.signToken(t, issuerURL)), broker.Conn, "shop.a", 1))
	requireCode(t, codes.Unauthenticated, waitForStreamEnd(stream))
}

func TestJWTIsUnavailableAndBrokerNotReadyUntilKeysAreFetched(t *testing.T) {
	t.Parallel()
	var keySet atomic.Pointer[[]byte]
	key, issuerURL := newSigningKey(), startIssuer(t, &keySet)
	broker := brokertest.Start(t, "", withIssuer(issuerURL, ""))
	ctx := newContext(t, key.signToken(t, issuerURL))
	requireCode(t, codes.Unavailable, publishMessages(ctx, broker.Conn, "shop.a", 1))
	_, err := openStream(ctx, broker.Conn, &leatv1.SubscribeRequest{Topic: "shop.a", Group: "workers"})
	requireCode(t, codes.Unavailable, err)
	waitForReadiness(t, broker, false)
	require.NoError(t, publishMessages(newContext(t, shopToken), broker.Conn, "shop.a", 1))

	keySet.Store(new(key.encodeKeySet(t)))
	waitForReadiness(t, broker, true)
	require.NoError(t, publishMessages(ctx, broker.Conn, "shop.a", 1))
}
