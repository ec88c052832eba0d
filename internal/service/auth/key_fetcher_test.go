package auth

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
)

var encodeBase64 = base64.RawURLEncoding.EncodeToString

// signingKey is an Ed25519 key with the alg values of its JWK and of the JWTs that it signs.
type signingKey struct {
	privateKey     ed25519.PrivateKey
	keyAlgorithm   string
	tokenAlgorithm string
}

func newSigningKey() signingKey {
	_, privateKey, _ := ed25519.GenerateKey(nil)
	return signingKey{privateKey: privateKey, keyAlgorithm: "EdDSA", tokenAlgorithm: "EdDSA"}
}

func (k signingKey) encodeKeySet() *string {
	return new(fmt.Sprintf(`{"keys": [{"kty": "OKP", "crv": "Ed25519", "alg": %q, "x": %q}]}`,
		k.keyAlgorithm, encodeBase64(k.privateKey.Public().(ed25519.PublicKey))))
}

func (k signingKey) newCredential() Credential {
	header := fmt.Appendf(nil, `{"alg": %q}`, k.tokenAlgorithm)
	claims := fmt.Appendf(nil, `{"iss": "issuer", "aud": "leat", "sub": "worker", "exp": %d}`,
		time.Now().Add(24*time.Hour).Unix())
	signingInput := encodeBase64(header) + "." + encodeBase64(claims)
	signature := ed25519.Sign(k.privateKey, []byte(signingInput))
	return Credential{BearerToken: signingInput + "." + encodeBase64(signature)}
}

// issuerFixture is a running Authenticator whose key set is served from memory, for use with synctest.
type issuerFixture struct {
	*Authenticator
	// keySet is nil while the issuer is failing.
	keySet     atomic.Pointer[string]
	fetchCount atomic.Int32
	logOutput  strings.Builder
}

func startIssuerFixture(t *testing.T, keySet *string) *issuerFixture {
	f := new(issuerFixture)
	f.keySet.Store(keySet)
	config := Config{
		JWTIssuer: "issuer", JWTAudience: "leat", JWTKeys: "https://issuer.invalid/keys",
		Rules: []Rule{{Callers: []string{"*"}}},
	}
	var err error
	f.Authenticator, err = New(config, slog.New(slog.NewTextHandler(&f.logOutput, nil)))
	require.NoError(t, err)
	f.keyFetcher.download = func(context.Context, string) ([]byte, error) {
		f.fetchCount.Add(1)
		if keySet := f.keySet.Load(); keySet != nil {
			return []byte(*keySet), nil
		}
		return nil, errors.New("503 Service Unavailable")
	}
	go f.Run(t.Context())
	return f
}

func (f *issuerFixture) authenticateWith(t *testing.T, key signingKey) error {
	_, err := f.Authenticate(t.Context(), key.newCredential())
	return err
}

func TestAuthenticateIsUnavailableUntilFirstKeyFetchSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := newSigningKey()
		f := startIssuerFixture(t, nil)
		require.ErrorIs(t, f.authenticateWith(t, key), apierror.IssuerUnavailable)
		require.ErrorIs(t, f.CheckReady(), apierror.IssuerUnavailable)

		time.Sleep(failureLogInterval - time.Second)
		synctest.Wait()
		require.Greater(t, f.fetchCount.Load(), int32(10))
		require.Equal(t, 1, strings.Count(f.logOutput.String(), "level=WARN"))

		f.keySet.Store(key.encodeKeySet())
		time.Sleep(minFetchInterval)
		require.NoError(t, f.CheckReady())
		require.NoError(t, f.authenticateWith(t, key))
	})
}

func TestAuthenticateIsUnavailableForUnknownKeyWhileIssuerFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldKey, newKey := newSigningKey(), newSigningKey()
		f := startIssuerFixture(t, oldKey.encodeKeySet())
		require.NoError(t, f.authenticateWith(t, oldKey))

		f.keySet.Store(nil)
		require.ErrorIs(t, f.authenticateWith(t, newKey), apierror.IssuerUnavailable)
		require.NoError(t, f.authenticateWith(t, oldKey))
		require.NoError(t, f.CheckReady())
	})
}

func TestAuthenticateWaitsForKeyThatWasRotatedRightAfterFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldKey, newKey := newSigningKey(), newSigningKey()
		f := startIssuerFixture(t, oldKey.encodeKeySet())
		require.NoError(t, f.authenticateWith(t, oldKey))

		f.keySet.Store(newKey.encodeKeySet())
		require.NoError(t, f.authenticateWith(t, newKey))
		require.ErrorIs(t, f.authenticateWith(t, oldKey), apierror.Unauthenticated)
	})
}

func TestAuthenticateSharesRateLimitedKeyRefreshes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callCount = 20
		f := startIssuerFixture(t, newSigningKey().encodeKeySet())
		startTime := time.Now()
		results := make(chan error)
		for range callCount {
			go func() { results <- f.authenticateWith(t, newSigningKey()) }()
		}
		for range callCount {
			require.ErrorIs(t, <-results, apierror.Unauthenticated)
		}
		require.EqualValues(t, 2, f.fetchCount.Load())
		require.Equal(t, minFetchInterval, time.Since(startTime))
	})
}

func TestRunWhileValidEndsWhenKeySetBecomesEmpty(t *testing.T) {
	for _, emptyKeySet := range []string{`{"keys": []}`, `{"keys": [{"kty": "unsupported"}]}`} {
		synctest.Test(t, func(t *testing.T) {
			key := newSigningKey()
			f := startIssuerFixture(t, key.encodeKeySet())
			require.NoError(t, f.authenticateWith(t, key))

			f.keySet.Store(&emptyKeySet)
			startTime := time.Now()
			err := f.RunWhileValid(t.Context(), key.newCredential(), func(ctx context.Context) error {
				<-ctx.Done()
				return ctx.Err()
			})
			require.ErrorIs(t, err, apierror.Unauthenticated)
			require.LessOrEqual(t, time.Since(startTime), keyRefreshInterval)
			require.ErrorIs(t, f.authenticateWith(t, key), apierror.Unauthenticated)
		})
	}
}

func TestAuthenticateKeepsKeysWhenResponseIsNotAKeySet(t *testing.T) {
	for _, document := range []string{``, `{}`, `{"error": "try again"}`, `<html>`} {
		synctest.Test(t, func(t *testing.T) {
			key := newSigningKey()
			f := startIssuerFixture(t, key.encodeKeySet())
			require.NoError(t, f.authenticateWith(t, key))

			f.keySet.Store(&document)
			time.Sleep(2 * keyRefreshInterval)
			require.NoError(t, f.authenticateWith(t, key))
		})
	}
}

func TestAuthenticateAcceptsBothNamesOfEd25519(t *testing.T) {
	for _, keyAlgorithm := range []string{"EdDSA", "Ed25519", ""} {
		synctest.Test(t, func(t *testing.T) {
			key, otherKey := newSigningKey(), newSigningKey()
			key.keyAlgorithm = keyAlgorithm
			f := startIssuerFixture(t, key.encodeKeySet())
			for _, tokenAlgorithm := range []string{"EdDSA", "Ed25519"} {
				key.tokenAlgorithm, otherKey.tokenAlgorithm = tokenAlgorithm, tokenAlgorithm
				require.NoError(t, f.authenticateWith(t, key))
				require.ErrorIs(t, f.authenticateWith(t, otherKey), apierror.Unauthenticated)
			}
			key.tokenAlgorithm = "ES256"
			require.ErrorIs(t, f.authenticateWith(t, key), apierror.Unauthenticated)
		})
	}
}
