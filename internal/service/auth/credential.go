package auth

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"time"

	"github.com/leatmq/leat/internal/base/apierror"
)

var (
	errNoCredential = apierror.Unauthenticated.Errorf(
		`the call has no credential: send "authorization: Bearer TOKEN" or a client certificate`)
	errUnknownToken = apierror.Unauthenticated.Errorf("the bearer token is not recognized")
)

// Credential is what a caller presents. BearerToken takes precedence over PeerChain.
type Credential struct {
	BearerToken string
	// PeerChain is the TLS client certificate chain, leaf first.
	PeerChain []*x509.Certificate
}

// Authenticate returns the principal that credential identifies. For a JWT that no known key has signed, it first
// waits for a refresh of the issuer's keys.
func (a *Authenticator) Authenticate(ctx context.Context, credential Credential) (*Principal, error) {
	if !a.config.IsEnabled() {
		return a.anonymous, nil
	}
	principal, err := a.verifyCredential(credential)
	if a.keyFetcher == nil || !errors.Is(err, errUnknownSigningKey) {
		return principal, err
	}
	return a.verifyAfterKeyRefresh(ctx, credential)
}

// verifyAfterKeyRefresh verifies a JWT whose signing key may be newer than the fetched keys. While the issuer is
// failing, the token cannot be judged: the error is then UNAVAILABLE, which clients retry.
func (a *Authenticator) verifyAfterKeyRefresh(ctx context.Context, credential Credential) (*Principal, error) {
	if err := a.keyFetcher.waitForFirstFetch(ctx); err != nil {
		return nil, err
	}
	principal, err := a.verifyCredential(credential)
	if !errors.Is(err, errUnknownSigningKey) {
		return principal, err
	}
	if err := a.keyFetcher.refreshKeys(ctx); err != nil {
		return nil, err
	}
	return a.verifyCredential(credential)
}

func (a *Authenticator) verifyCredential(credential Credential) (*Principal, error) {
	var key credentialKey
	switch {
	case credential.BearerToken != "":
		key.token = sha256.Sum256([]byte(credential.BearerToken))
	case len(credential.PeerChain) > 0 && a.clientCAs != nil:
		key.leaf = credential.PeerChain[0]
	default:
		return nil, errNoCredential
	}
	// The cache is loaded before verification, so that a concurrent reload discards the result with it.
	cache := a.cache.Load()
	if principal := cache.getPrincipal(key); principal != nil {
		return principal, nil
	}
	principal, err := a.verifyUncached(credential, key)
	if err != nil {
		return nil, err
	}
	cache.verified.Add(key, principal)
	return principal, nil
}

func (a *Authenticator) verifyUncached(credential Credential, key credentialKey) (*Principal, error) {
	if key.leaf != nil {
		return a.verifyChain(credential.PeerChain)
	}
	if name, ok := (*a.tokenNames.Load())[key.token]; ok {
		return a.config.newPrincipal(tokenPrefix+name, time.Time{}), nil
	}
	if a.jwtKeys != nil {
		return a.verifyJWT(credential.BearerToken)
	}
	return nil, errUnknownToken
}

// RunWhileValid runs call with a context that is cancelled when credential expires or is revoked. In that case it
// returns the authentication error instead of call's result.
func (a *Authenticator) RunWhileValid(
	ctx context.Context, credential Credential, call func(context.Context) error,
) error {
	if !a.config.IsEnabled() {
		return call(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchResult := make(chan error, 1)
	go func() {
		defer cancel()
		watchResult <- a.waitUntilInvalid(ctx, credential)
	}()
	err := call(ctx)
	cancel()
	if authErr := <-watchResult; authErr != nil {
		return authErr
	}
	return err
}

// waitUntilInvalid returns the error that credential now fails with, or nil if ctx is done first.
func (a *Authenticator) waitUntilInvalid(ctx context.Context, credential Credential) error {
	for {
		invalidated := a.cache.Load().invalidated
		principal, err := a.verifyCredential(credential)
		if err != nil {
			return err
		}
		var expired <-chan time.Time
		if !principal.expiryTime.IsZero() {
			expired = time.After(time.Until(principal.expiryTime))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-invalidated:
		case <-expired:
		}
	}
}
