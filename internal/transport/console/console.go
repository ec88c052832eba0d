// Package console serves the web console. It calls the broker through the service.Session of the browser's user, so
// it grants no permission of its own. It may import service, base and gen.
package console

import (
	"cmp"
	"embed"
	"net/http"

	"github.com/leatmq/leat/internal/service"
)

//go:embed assets pages
var embeddedFiles embed.FS

const (
	// pageSize is the number of rows on one page of a list.
	pageSize = 50
	// maxFormBytes limits a request body. The largest message fits when percent-encoded.
	maxFormBytes = 4 << 20
)

type console struct{ service *service.Service }

// New returns the console's HTTP handler. It must be served behind a Host header check.
func New(svc *service.Service) http.Handler {
	c := &console{service: svc}
	mux := http.NewServeMux()
	// Topic and group names are query parameters, because a name may be ".." or contain a slash.
	// Every page is therefore at the root, and relative links work under any proxy path prefix.
	for pattern, handle := range map[string]formHandler{
		"GET /{$}":       c.withSession(showTopics),
		"GET /summary":   c.withSession(showSummary),
		"GET /topic":     c.withSession(showTopic),
		"GET /messages":  c.withSession(showMessages),
		"GET /message":   c.withSession(showMessage),
		"GET /payload":   c.withSession(downloadPayload),
		"GET /group":     c.withSession(showGroup),
		"GET /unsettled": c.withSession(showUnsettled),
		"GET /dead":      c.withSession(showDeadLetters),
		"GET /status":    c.withSession(showStatus),
		"POST /action":   c.withSession(runAction),
		// These two authenticate themselves, and report a failure without leaving the user's page.
		"GET /events":   c.streamEvents,
		"POST /publish": c.publishMessage,
		// These read nothing from the broker with the request's credentials.
		"GET /watch":    showWatch,
		"GET /publish":  showPublishForm,
		"POST /signin":  c.signIn,
		"POST /signout": signOut,
	} {
		mux.Handle(pattern, handle)
	}
	mux.Handle("GET /assets/", http.FileServerFS(embeddedFiles))
	return http.MaxBytesHandler(requireSameOrigin(mux), maxFormBytes)
}

// A formHandler handles a request whose form has been parsed. Its error is rendered as a page.
type formHandler func(http.ResponseWriter, *http.Request) error

func (handle formHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if err := r.ParseForm(); err != nil {
		renderError(w, r, newFormError("cannot parse the form: %v", err))
		return
	}
	if err := handle(w, r); err != nil {
		renderError(w, r, err)
	}
}

// withSession authenticates the browser's user, and calls handle with their session.
func (c *console) withSession(handle func(http.ResponseWriter, *http.Request, *service.Session) error) formHandler {
	return func(w http.ResponseWriter, r *http.Request) error {
		session, err := c.authenticate(r, readCookieToken(r))
		if err != nil {
			return err
		}
		return handle(w, r, session)
	}
}

// authenticate verifies token or, if it is empty, the Authorization header or client certificate of r.
func (c *console) authenticate(r *http.Request, token string) (*service.Session, error) {
	call := service.NewHTTPCall("console", r)
	call.BearerToken = cmp.Or(token, call.BearerToken)
	return c.service.Authenticate(r.Context(), call)
}
