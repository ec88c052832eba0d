package auth

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/leatmq/leat/internal/base/apierror"
)

const (
	// keyRefreshInterval bounds how long a key that the issuer has removed stays valid.
	keyRefreshInterval = 5 * time.Minute
	// minFetchInterval separates fetches, including retries and those that unknown signing keys trigger.
	minFetchInterval   = 5 * time.Second
	fetchTimeout       = 10 * time.Second
	failureLogInterval = time.Minute
	maxDocumentBytes   = 1 << 20
	maxRedirects       = 10
)

var errIssuerUnavailable = apierror.IssuerUnavailable.Errorf(
	"the keys of jwt-issuer cannot be fetched: see the broker's log for the cause")

// keyFetcher downloads a JWT issuer's key set periodically and on demand.
type keyFetcher struct {
	issuer string
	// keysURL is empty if it comes from OpenID discovery.
	keysURL  string
	log      *slog.Logger
	onChange func()
	// download returns the body at a URL.
	download func(ctx context.Context, address string) ([]byte, error)

	// keys is nil until the first successful fetch.
	keys            atomic.Pointer[keySet]
	lastFetchFailed atomic.Bool
	refreshRequests chan struct{}
	firstFetchDone  chan struct{}
	// nextFetchDone is closed at the end of the next fetch to start.
	nextFetchDone atomic.Pointer[chan struct{}]

	// Only run uses these.
	lastDocument []byte
	failureLog   rate.Sometimes
}

func newKeyFetcher(issuer, keysURL string, log *slog.Logger, onChange func()) *keyFetcher {
	f := &keyFetcher{
		issuer:          issuer,
		keysURL:         keysURL,
		log:             log,
		onChange:        onChange,
		download:        downloadDocument,
		refreshRequests: make(chan struct{}, 1),
		firstFetchDone:  make(chan struct{}),
		failureLog:      rate.Sometimes{Interval: failureLogInterval},
	}
	f.nextFetchDone.Store(&f.firstFetchDone)
	return f
}

// waitForFirstFetch blocks until the first fetch has succeeded or failed.
func (f *keyFetcher) waitForFirstFetch(ctx context.Context) error {
	return waitUntilClosed(ctx, f.firstFetchDone)
}

// refreshKeys requests a fetch that starts after this call, and waits for it. It returns errIssuerUnavailable if
// that fetch fails, and without waiting if the previous one did.
func (f *keyFetcher) refreshKeys(ctx context.Context) error {
	if f.lastFetchFailed.Load() {
		return errIssuerUnavailable
	}
	fetchDone := *f.nextFetchDone.Load()
	select {
	case f.refreshRequests <- struct{}{}:
	default:
	}
	if err := waitUntilClosed(ctx, fetchDone); err != nil {
		return err
	}
	if f.lastFetchFailed.Load() {
		return errIssuerUnavailable
	}
	return nil
}

func waitUntilClosed(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *keyFetcher) run(ctx context.Context) {
	for ctx.Err() == nil {
		f.runOnce(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(minFetchInterval):
		}
		if !f.lastFetchFailed.Load() {
			select {
			case <-ctx.Done():
			case <-f.refreshRequests:
			case <-time.After(keyRefreshInterval - minFetchInterval):
			}
		}
	}
}

func (f *keyFetcher) runOnce(ctx context.Context) {
	// This fetch serves every request made so far. The request is cleared before the channel is swapped, so that a
	// caller that waits for the following fetch never loses its request.
	select {
	case <-f.refreshRequests:
	default:
	}
	defer close(*f.nextFetchDone.Swap(new(make(chan struct{}))))

	err := f.fetchKeys(ctx)
	previousFetchFailed := f.lastFetchFailed.Swap(err != nil)
	switch {
	case err != nil && ctx.Err() == nil:
		f.failureLog.Do(func() {
			f.log.Warn("cannot fetch JWT keys; retrying", "retry_delay", minFetchInterval, "error", err)
		})
	case err == nil && previousFetchFailed:
		f.log.Info("fetched JWT keys after earlier failures")
	}
}

func (f *keyFetcher) fetchKeys(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	keysURL, err := f.resolveKeysURL(ctx)
	if err != nil {
		return err
	}
	document, err := f.download(ctx, keysURL)
	if err != nil {
		return err
	}
	if f.keys.Load() != nil && bytes.Equal(document, f.lastDocument) {
		return nil
	}
	keys, err := parseKeySet(document, f.log)
	if err != nil {
		return err
	}
	f.lastDocument = document
	f.keys.Store(keys)
	f.onChange()
	return nil
}

func (f *keyFetcher) resolveKeysURL(ctx context.Context) (string, error) {
	if f.keysURL != "" {
		return f.keysURL, nil
	}
	document, err := f.download(ctx, strings.TrimSuffix(f.issuer, "/")+"/.well-known/openid-configuration")
	if err != nil {
		return "", err
	}
	var discovery struct {
		Issuer  string `json:"issuer"`
		KeysURL string `json:"jwks_uri"`
	}
	if err := json.Unmarshal(document, &discovery, jsontext.AllowDuplicateNames(true)); err != nil {
		return "", fmt.Errorf("parsing the OpenID discovery document: %w", err)
	}
	if discovery.Issuer != f.issuer {
		return "", fmt.Errorf("the OpenID discovery document's issuer must equal jwt-issuer, got %q", discovery.Issuer)
	}
	return discovery.KeysURL, nil
}

// validateURL rejects a URL whose response could be modified in transit. The error omits the URL, which may contain
// a password.
func validateURL(address string) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return errors.New("the URL is malformed")
	}
	ip, _ := netip.ParseAddr(parsed.Hostname())
	isLoopback := ip.IsLoopback() || parsed.Hostname() == "localhost"
	if parsed.Scheme == "https" || (parsed.Scheme == "http" && isLoopback) {
		return nil
	}
	return errors.New("the URL must use https://, or http:// with a loopback host")
}

func validateRedirect(request *http.Request, previousRequests []*http.Request) error {
	if len(previousRequests) >= maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	return validateURL(request.URL.String())
}

func downloadDocument(ctx context.Context, address string) ([]byte, error) {
	if err := validateURL(address); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := (&http.Client{CheckRedirect: validateRedirect}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s returned %s", request.URL.Redacted(), response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxDocumentBytes))
}
