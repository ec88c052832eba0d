package console

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/leatmq/leat/internal/base/apierror"
)

// The cookie contains the token itself, because brokers share no session state and any of them may
// receive the next request.
const (
	tokenCookieName = "leat_token"
	maxCookieBytes  = 4000 // browsers silently drop a cookie of 4 KiB or more
)

// readCookieToken returns the token in r's cookie, or "" if there is none.
func readCookieToken(r *http.Request) string {
	cookie, err := r.Cookie(tokenCookieName)
	if err != nil {
		return ""
	}
	token, _ := url.QueryUnescape(cookie.Value)
	return token
}

// signIn stores the submitted token in the cookie if the broker authenticates it, and otherwise leaves
// the cookie unchanged. The result does not depend on any other credential of the request.
func (c *console) signIn(w http.ResponseWriter, r *http.Request) error {
	token := strings.TrimSpace(r.PostFormValue("token"))
	if token == "" {
		// An empty token would fall back to the Authorization header or the client certificate.
		return apierror.Unauthenticated.Errorf("token must not be empty")
	}
	cookieValue := url.QueryEscape(token)
	if len(cookieValue) > maxCookieBytes {
		return apierror.Unauthenticated.Errorf(
			"token must be at most %d bytes when URL-encoded, got %d: use a shorter one or a client certificate",
			maxCookieBytes, len(cookieValue))
	}
	if _, err := c.authenticate(r, token); err != nil {
		return err
	}
	http.SetCookie(w, newTokenCookie(r, cookieValue, 0))
	return redirectTo(w, homePage+sanitizeRedirect(r.PostFormValue("next")))
}

func signOut(w http.ResponseWriter, r *http.Request) error {
	http.SetCookie(w, newTokenCookie(r, "", -1))
	return redirectTo(w, homePage)
}

func newTokenCookie(r *http.Request, value string, maxAge int) *http.Cookie {
	//nolint:gosec // Over plain HTTP, as on loopback, a browser may drop a Secure cookie.
	return &http.Cookie{
		Name:     tokenCookieName,
		Value:    value,
		MaxAge:   maxAge,
		HttpOnly: true,
		Secure:   r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
		SameSite: http.SameSiteStrictMode,
	}
}

// sanitizeRedirect returns location if it is a console page name with an optional query, and otherwise
// "". This prevents an open redirect.
func sanitizeRedirect(location string) string {
	page, rawQuery, _ := strings.Cut(location, "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil || strings.ContainsFunc(page, func(r rune) bool { return r < 'a' || r > 'z' }) {
		return ""
	}
	return strings.TrimSuffix(page+"?"+query.Encode(), "?")
}
