package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const reloadInterval = time.Second

// Authenticator verifies credentials, and reloads the certificates, tokens and keys that it verifies them with.
type Authenticator struct {
	config Config
	log    *slog.Logger
	// anonymous is the principal of every caller when authentication is disabled.
	anonymous *Principal

	// Each of these is nil unless its setting is configured.
	keyPair    *watchedFiles[tls.Certificate]
	clientCAs  *watchedFiles[x509.CertPool]
	jwtKeys    *atomic.Pointer[keySet]
	keyFetcher *keyFetcher

	fileReloaders []func() (changed bool, err error)
	tokenNames    atomic.Pointer[map[tokenDigest]string]
	// lastTokenError is the last logged error of the token files.
	lastTokenError string

	cache atomic.Pointer[credentialCache]
}

// New validates config and reads the files that it names.
func New(config Config, log *slog.Logger) (*Authenticator, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	a := &Authenticator{config: config, log: log, anonymous: NewUnrestrictedPrincipal(config.Limits)}
	a.cache.Store(newCredentialCache())
	tokenNames, err := readTokens(config.Tokens)
	if err != nil {
		return nil, err
	}
	a.tokenNames.Store(&tokenNames)

	if config.TLSCert != "" {
		a.keyPair, err = watchFiles("tls-cert and tls-key", parseKeyPair, config.TLSCert, config.TLSKey)
		if err != nil {
			return nil, err
		}
		a.fileReloaders = append(a.fileReloaders, a.keyPair.reload)
	}
	if config.TLSClientCA != "" {
		a.clientCAs, err = watchFiles("tls-client-ca", parseCertPool, config.TLSClientCA)
		if err != nil {
			return nil, err
		}
		a.fileReloaders = append(a.fileReloaders, a.clientCAs.reload)
	}
	if config.JWTIssuer != "" {
		if err := a.initJWTKeys(); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *Authenticator) initJWTKeys() error {
	source := a.config.JWTKeys
	if source == "" || strings.Contains(source, "://") {
		if err := validateURL(cmp.Or(source, a.config.JWTIssuer)); err != nil {
			return fmt.Errorf("jwt-issuer or jwt-keys: %w", err)
		}
		a.keyFetcher = newKeyFetcher(a.config.JWTIssuer, source, a.log, a.invalidateCredentials)
		a.jwtKeys = &a.keyFetcher.keys
		return nil
	}
	parse := func(contents [][]byte) (*keySet, error) { return parseKeySet(contents[0], a.log) }
	file, err := watchFiles("jwt-keys", parse, source)
	if err != nil {
		return err
	}
	// An empty set revokes every key on reload, but at startup it is a configuration error.
	if len(*file.value.Load()) == 0 {
		return errors.New("jwt-keys must contain at least one public signing key, got none")
	}
	a.jwtKeys = &file.value
	a.fileReloaders = append(a.fileReloaders, file.reload)
	return nil
}

// CheckReady returns an UNAVAILABLE error until the JWT issuer's keys have been fetched once.
func (a *Authenticator) CheckReady() error {
	if a.jwtKeys != nil && a.jwtKeys.Load() == nil {
		return errIssuerUnavailable
	}
	return nil
}

// Run reloads certificates, tokens and keys until ctx is done.
func (a *Authenticator) Run(ctx context.Context) {
	var fetcher sync.WaitGroup
	defer fetcher.Wait()
	if a.keyFetcher != nil {
		fetcher.Go(func() { a.keyFetcher.run(ctx) })
	}
	for ticks := time.Tick(reloadInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			a.reloadFiles()
		}
	}
}

func (a *Authenticator) reloadFiles() {
	// Removing or emptying a token's file revokes the token.
	tokenNames, err := readTokens(a.config.Tokens)
	if err != nil && err.Error() != a.lastTokenError {
		a.log.Warn("token revoked until its file is valid", "error", err)
	}
	a.lastTokenError = fmt.Sprint(err)
	changed := !maps.Equal(tokenNames, *a.tokenNames.Swap(&tokenNames))

	for _, reload := range a.fileReloaders {
		fileChanged, err := reload()
		if err != nil {
			a.log.Warn("cannot load changed file; keeping its previous content", "error", err)
		}
		changed = changed || fileChanged
	}
	if changed {
		a.log.Info("reloaded certificates, tokens and keys")
		a.invalidateCredentials()
	}
}
