package console

import (
	"bytes"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/leatmq/leat/internal/base/apierror"
)

// getTemplates parses the templates on first use, so that an unused console costs no memory.
var getTemplates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(templateFuncs).ParseFS(embeddedFiles, "pages/*.html"))
})

// view is the argument of every page template.
type view struct {
	Page                  string
	Topic, Group, Channel string
	Form                  url.Values
	SignedIn              bool
	ActionResult          string // the result message of the action that redirected to this page
	Data                  any    // specific to the page
}

// BuildPageURL returns the relative URL of the current list at pageToken, or of its first page if
// pageToken is empty.
func (v view) BuildPageURL(pageToken string) string {
	query := url.Values{}
	for _, name := range [...]string{"topic", "group", "prefix", "order", "from"} {
		if value := v.Form.Get(name); value != "" {
			query.Set(name, value)
		}
	}
	if pageToken != "" {
		query.Set("page", pageToken)
	}
	return "?" + query.Encode()
}

// WithData returns a copy of v with Data replaced, to pass to a partial template.
func (v view) WithData(data any) view {
	v.Data = data
	return v
}

func renderPage(w http.ResponseWriter, r *http.Request, page string, data any) error {
	return renderPageWithStatus(w, r, http.StatusOK, page, data)
}

func renderPageWithStatus(w http.ResponseWriter, r *http.Request, statusCode int, page string, data any) error {
	var body bytes.Buffer
	err := getTemplates().ExecuteTemplate(&body, page+".html", view{
		Page:         page,
		Topic:        r.Form.Get("topic"),
		Group:        r.Form.Get("group"),
		Channel:      r.Form.Get("channel"),
		Form:         r.Form,
		SignedIn:     readCookieToken(r) != "",
		ActionResult: formatActionResult(r.Form),
		Data:         data,
	})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(statusCode)
	_, _ = body.WriteTo(w) // fails only if the browser has disconnected
	return nil
}

// errorPageData is the data of the error and sign-in pages.
type errorPageData struct {
	Title, Message string
	NextPage       string // the redirect target after sign-in
}

// renderError renders the sign-in page for an authentication error, and the error page for any other.
func renderError(w http.ResponseWriter, r *http.Request, err error) {
	statusCode := toHTTPStatus(err)
	page := "error"
	data := errorPageData{Title: http.StatusText(statusCode), Message: err.Error()}
	if statusCode == http.StatusUnauthorized {
		page = "signin"
		data.NextPage = r.PostFormValue("next")
		if r.Method == http.MethodGet {
			data.NextPage = strings.TrimPrefix(r.URL.RequestURI(), "/")
			if readCookieToken(r) == "" {
				data.Message = "" // the user has not tried to sign in yet
			}
		}
	}
	if renderPageWithStatus(w, r, statusCode, page, data) != nil {
		http.Error(w, data.Message, statusCode)
	}
}

func toHTTPStatus(err error) int {
	if statusCode, ok := httpStatusByCode[apierror.GetCode(err)]; ok {
		return statusCode
	}
	return http.StatusInternalServerError
}

var httpStatusByCode = map[codes.Code]int{
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.FailedPrecondition: http.StatusConflict,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.Unavailable:        http.StatusServiceUnavailable,
	codes.DeadlineExceeded:   http.StatusGatewayTimeout,
}

func newFormError(format string, args ...any) error {
	return apierror.InvalidField.Errorf(format, args...)
}

// redirectTo sends a 303 response. Unlike http.Redirect, it leaves location relative.
func redirectTo(w http.ResponseWriter, location string) error {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}
