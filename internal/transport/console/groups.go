package console

import (
	"net/http"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"

	"github.com/leatmq/leat/internal/service"
)

// lagThreshold is the age of the oldest unsettled message at which a group is reported as lagging.
const lagThreshold = time.Minute

// Severities of a groupHealth. Each is a class name in console.css.
const (
	severityOK      = "ok"
	severityWarning = "warning"
	severityError   = "error"
)

// groupHealth summarizes the state of a group.
type groupHealth struct{ Label, Severity string }

func getGroupHealth(group service.GroupSummary) groupHealth {
	switch stats := group.Stats; {
	case stats.GetReady() > 0 && stats.GetSubscribers() == 0 && stats.GetInFlight() == 0:
		return groupHealth{"no subscriber", severityError}
	case stats.GetOldestUnsettledAge().AsDuration() >= lagThreshold:
		return groupHealth{"lagging", severityError}
	case stats.GetDead() > 0:
		return groupHealth{"dead letters", severityWarning}
	case stats.GetRetrying() > 0:
		return groupHealth{"retrying", severityWarning}
	case group.Backlog() > 0:
		return groupHealth{"processing", severityOK}
	default:
		return groupHealth{"caught up", severityOK}
	}
}

func showGroup(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	topicName := r.FormValue("topic")
	groupResponse, err := session.GetGroup(r.Context(), &leatv1.GetGroupRequest{
		Topic: topicName, Group: r.FormValue("group"),
	})
	if err != nil {
		return err
	}
	topicResponse, err := session.GetTopic(r.Context(), &leatv1.GetTopicRequest{Topic: topicName})
	if err != nil {
		return err
	}
	details := groupResponse.GetGroup()
	group := service.GroupSummary{Topic: topicName, Name: details.GetName(), Stats: details.GetStats()}
	topic := service.TopicSummary{Stats: topicResponse.GetTopic().GetStats(), Groups: []service.GroupSummary{group}}
	return renderPage(w, r, "group", struct {
		Group       service.GroupSummary
		Config      *leatv1.GroupConfig
		Subscribers []*leatv1.Subscriber
		Totals      totals
	}{group, details.GetConfig(), details.GetSubscribers(), sumTotals(topic)})
}

func showUnsettled(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	response, err := session.ListUnsettled(r.Context(), &leatv1.ListUnsettledRequest{
		Topic:     r.FormValue("topic"),
		Group:     r.FormValue("group"),
		AsText:    true,
		PageSize:  pageSize,
		PageToken: r.FormValue("page"),
	})
	if err != nil {
		return err
	}
	return renderPage(w, r, "unsettled", response)
}

func showDeadLetters(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	response, err := session.ListDeadLetters(r.Context(), &leatv1.ListDeadLettersRequest{
		Topic:     r.FormValue("topic"),
		Group:     r.FormValue("group"),
		AsText:    true,
		PageSize:  pageSize,
		PageToken: r.FormValue("page"),
	})
	if err != nil {
		return err
	}
	return renderPage(w, r, "dead", response)
}
