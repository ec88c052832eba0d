package console

import (
	"bytes"
	"net/http"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"

	"github.com/leatmq/leat/internal/service"
)

// datetimeLocalLayout is the format of an <input type="datetime-local"> value.
const datetimeLocalLayout = "2006-01-02T15:04"

func showMessages(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	request := &leatv1.ListMessagesRequest{
		Topic:       r.FormValue("topic"),
		NewestFirst: r.FormValue("order") != "oldest",
		AsText:      true,
		PageSize:    pageSize,
		PageToken:   r.FormValue("page"),
	}
	if from := r.FormValue("from"); from != "" {
		startTime, err := time.Parse(datetimeLocalLayout, from)
		if err != nil {
			return newFormError("from must be a time such as 2030-01-31T23:59, got %.100q", from)
		}
		request.StartTime = timestamppb.New(startTime)
	}
	response, err := session.ListMessages(r.Context(), request)
	if err != nil {
		return err
	}
	return renderPage(w, r, "messages", response)
}

func getMessage(r *http.Request, session *service.Session, asText bool) (*leatv1.GetMessageResponse, error) {
	return session.GetMessage(r.Context(), &leatv1.GetMessageRequest{
		Topic: r.FormValue("topic"), Id: strings.TrimSpace(r.FormValue("id")), AsText: asText,
	})
}

func showMessage(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	response, err := getMessage(r, session, true)
	if err != nil {
		return err
	}
	return renderPage(w, r, "message", response)
}

func downloadPayload(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	response, err := getMessage(r, session, false)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="payload.bin"`)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(response.GetMessage().GetData()))
	return nil
}
