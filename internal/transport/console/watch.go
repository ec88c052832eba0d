package console

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

const (
	// maxRowsPerSecond limits the messages sent to the browser. Messages above the limit are only counted.
	maxRowsPerSecond = 20
	// eventWriteTimeout ends the stream of a browser that has stopped reading.
	eventWriteTimeout = 30 * time.Second
)

func showWatch(w http.ResponseWriter, r *http.Request) error {
	return renderPage(w, r, "watch", nil)
}

// watchEvent is one line of the NDJSON response of /events.
type watchEvent struct {
	RowsHTML     string `json:"rows,omitzero"`    // table rows, escaped by html/template
	SkippedCount int    `json:"skipped,omitzero"` // messages omitted since the previous event
	Notice       string `json:"notice,omitzero"`
	Error        string `json:"error,omitzero"`
}

// streamEvents streams the new messages of a topic or channel. It subscribes without a group, so other
// subscribers are unaffected.
func (c *console) streamEvents(w http.ResponseWriter, r *http.Request) error {
	request := &leatv1.SubscribeRequest{Channels: []string{r.FormValue("channel")}, AsText: true}
	if topic := r.FormValue("topic"); topic != "" {
		request = &leatv1.SubscribeRequest{Topic: topic, Start: leatv1.Start_START_LATEST, AsText: true}
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no")
	controller := http.NewResponseController(w)
	encoder := jsontext.NewEncoder(w, jsontext.AllowInvalidUTF8(true))
	sendEvent := func(event watchEvent) error {
		return errors.Join(
			controller.SetWriteDeadline(time.Now().Add(eventWriteTimeout)),
			json.MarshalEncode(encoder, event),
			controller.Flush(),
		)
	}
	relay := &frameRelay{
		topic: request.GetTopic(), rowLimiter: rate.NewLimiter(maxRowsPerSecond, pageSize), sendEvent: sendEvent,
	}
	session, err := c.authenticate(r, readCookieToken(r))
	if err == nil {
		err = session.Subscribe(r.Context(), request, relay.sendFrame)
	}
	if err != nil && !relay.drainNoticeSent {
		_ = sendEvent(watchEvent{Error: err.Error()}) // fails only if the browser has disconnected
	}
	return nil
}

// frameRelay converts the frames of one Subscribe stream to events.
type frameRelay struct {
	topic           string
	rowLimiter      *rate.Limiter
	sendEvent       func(watchEvent) error
	skippedCount    int
	drainNoticeSent bool
}

// sendFrame is a service.SendFunc.
func (r *frameRelay) sendFrame(frame *leatv1.SubscribeResponse) (err error) {
	var event watchEvent
	if frame.GetNotice() == leatv1.Notice_NOTICE_UNSPECIFIED {
		deliveries := frame.GetDeliveries()
		rowCount := max(0, min(len(deliveries), int(r.rowLimiter.Tokens())))
		r.skippedCount += len(deliveries) - rowCount
		if rowCount == 0 {
			return nil
		}
		r.rowLimiter.AllowN(time.Now(), rowCount)
		event.RowsHTML, err = renderMessageRows(r.topic, deliveries[len(deliveries)-rowCount:])
		if err != nil {
			return err
		}
	} else {
		event.Notice = formatEnum(frame.GetNotice())
	}
	event.SkippedCount = r.skippedCount
	r.skippedCount = 0
	if r.sendEvent(event) != nil {
		return context.Canceled // the browser has disconnected or stopped reading
	}
	r.drainNoticeSent = frame.GetNotice() == leatv1.Notice_NOTICE_DRAIN
	return nil
}

func renderMessageRows(topic string, deliveries []*leatv1.Delivery) (string, error) {
	var html strings.Builder
	err := getTemplates().ExecuteTemplate(&html, "message rows", view{Topic: topic, Data: deliveries})
	return html.String(), err
}
