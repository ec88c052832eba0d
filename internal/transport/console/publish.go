package console

import (
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

func showPublishForm(w http.ResponseWriter, r *http.Request) error {
	// A link from another site must not prefill the message.
	for _, field := range [...]string{"payload", "key", "attributes", "delay"} {
		r.Form.Del(field)
	}
	return renderPage(w, r, "publish", "")
}

func (c *console) publishMessage(w http.ResponseWriter, r *http.Request) error {
	message, err := parseMessageForm(r.PostForm)
	if err != nil {
		return renderPublishError(w, r, err)
	}
	topic, channel := r.FormValue("topic"), r.FormValue("channel")
	session, err := c.authenticate(r, readCookieToken(r))
	if err != nil {
		return renderPublishError(w, r, err)
	}
	response, err := session.Publish(r.Context(), &leatv1.PublishRequest{
		Topic: topic, Channel: channel, Messages: []*leatv1.Message{message},
	})
	if err != nil {
		return renderPublishError(w, r, err)
	}
	query := url.Values{"done": {"publish"}}
	if channel != "" {
		query.Set("channel", channel)
	} else {
		query.Set("topic", topic)
		query.Set("id", response.GetResults()[0].GetId())
	}
	return redirectTo(w, "publish?"+query.Encode())
}

// renderPublishError renders the form again with err and the submitted values.
func renderPublishError(w http.ResponseWriter, r *http.Request, err error) error {
	return renderPageWithStatus(w, r, toHTTPStatus(err), "publish", err.Error())
}

func parseMessageForm(form url.Values) (*leatv1.Message, error) {
	message := &leatv1.Message{
		// Browsers submit each line break of a textarea as CRLF.
		Data:       []byte(strings.ReplaceAll(form.Get("payload"), "\r\n", "\n")),
		Key:        form.Get("key"),
		Attributes: map[string]string{},
	}
	for index, line := range strings.Split(form.Get("attributes"), "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		line = strings.TrimSuffix(line, "\r")
		name, value, ok := strings.Cut(line, "=")
		if !ok {
			return nil, newFormError("attributes line %d must be name=value, got %.100q", index+1, line)
		}
		if _, isDuplicate := message.GetAttributes()[name]; isDuplicate {
			return nil, newFormError("attributes line %d has the duplicate name %.100q", index+1, name)
		}
		message.Attributes[name] = value
	}
	if text := strings.TrimSpace(form.Get("delay")); text != "" {
		delay, err := time.ParseDuration(text)
		if err != nil {
			return nil, newFormError("delay must be a duration such as 30s, 5m or 2h, got %.100q", text)
		}
		message.Delay = durationpb.New(delay)
	}
	return message, nil
}
