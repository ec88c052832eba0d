package auth

import (
	"crypto/x509"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const credentialCacheSize = 10_000

// credentialCache has the credentials that were verified against the current tokens, keys and CAs. It is replaced
// when any of those changes.
type credentialCache struct {
	verified *lru.Cache[credentialKey, *Principal]
	// invalidated is closed when the cache is replaced.
	invalidated chan struct{}
}

// credentialKey has either a token's digest or a connection's leaf certificate.
type credentialKey struct {
	token tokenDigest
	leaf  *x509.Certificate
}

func newCredentialCache() *credentialCache {
	verified, _ := lru.New[credentialKey, *Principal](credentialCacheSize) // fails only for a size below 1
	return &credentialCache{verified: verified, invalidated: make(chan struct{})}
}

// getPrincipal returns nil if key is not cached or its credential has expired.
func (c *credentialCache) getPrincipal(key credentialKey) *Principal {
	principal, ok := c.verified.Get(key)
	if ok && (principal.expiryTime.IsZero() || time.Now().Before(principal.expiryTime)) {
		return principal
	}
	return nil
}

// invalidateCredentials causes every credential to be verified again, including those of open streams.
func (a *Authenticator) invalidateCredentials() {
	close(a.cache.Swap(newCredentialCache()).invalidated)
}
