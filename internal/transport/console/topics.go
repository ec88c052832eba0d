package console

import (
	"net/http"
	"slices"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"

	"github.com/leatmq/leat/internal/service"
)

// maxUnhealthyGroups limits the table of unhealthy groups on the home page.
const maxUnhealthyGroups = 8

// totals holds the sums that the tiles and plots display.
type totals struct {
	Topics, Groups, Published, Acked, Backlog, Retrying, Dead, StoredBytes int64
}

func sumTotals(topics ...service.TopicSummary) totals {
	var sum totals
	for _, topic := range topics {
		sum.Topics++
		sum.Published += topic.Stats.GetPublished()
		sum.StoredBytes += topic.Stats.GetStoredBytes()
		for _, group := range topic.Groups {
			sum.Groups++
			sum.Acked += group.Stats.GetAcked()
			sum.Backlog += group.Backlog()
			sum.Retrying += group.Stats.GetRetrying()
			sum.Dead += group.Stats.GetDead()
		}
	}
	return sum
}

// showTopics renders the home page. It reads one page of topics, so its cost is independent of the
// topic count.
func showTopics(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	response, err := session.ListTopics(r.Context(), &leatv1.ListTopicsRequest{
		Prefix: r.FormValue("prefix"), PageSize: pageSize, PageToken: r.FormValue("page"),
	})
	if err != nil {
		return err
	}
	topics, err := session.SummarizeTopics(r.Context(), response.GetTopics()...)
	if err != nil {
		return err
	}
	type topicRow struct {
		service.TopicSummary
		Totals totals
	}
	rows := make([]topicRow, len(topics))
	for i, topic := range topics {
		rows[i] = topicRow{topic, sumTotals(topic)}
	}
	return renderPage(w, r, "topics", struct {
		Rows          []topicRow
		NextPageToken string
	}{rows, response.GetNextPageToken()})
}

// showSummary renders the totals and the unhealthy groups as an HTML fragment. It reads every topic
// that matches the prefix, so the home page loads it asynchronously.
func showSummary(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	topics, err := session.SummarizeAllTopics(r.Context(), r.FormValue("prefix"))
	if err != nil {
		return err
	}
	var unhealthyGroups []service.GroupSummary
	for _, topic := range topics {
		for _, group := range topic.Groups {
			if getGroupHealth(group).Severity != severityOK {
				unhealthyGroups = append(unhealthyGroups, group)
			}
		}
	}
	slices.SortStableFunc(unhealthyGroups, service.CompareByBacklog)
	rowCount := min(len(unhealthyGroups), maxUnhealthyGroups)
	return renderPage(w, r, "summary", struct {
		Totals          totals
		UnhealthyGroups []service.GroupSummary
		OmittedCount    int64
	}{sumTotals(topics...), unhealthyGroups[:rowCount], int64(len(unhealthyGroups) - rowCount)})
}

func showTopic(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	response, err := session.GetTopic(r.Context(), &leatv1.GetTopicRequest{Topic: r.FormValue("topic")})
	if err != nil {
		return err
	}
	topics, err := session.SummarizeTopics(r.Context(), response.GetTopic())
	if err != nil {
		return err
	}
	return renderPage(w, r, "topic", struct {
		service.TopicSummary
		Config *leatv1.TopicConfig
		Totals totals
	}{topics[0], response.GetTopic().GetConfig(), sumTotals(topics...)})
}

func showStatus(w http.ResponseWriter, r *http.Request, session *service.Session) error {
	response, err := session.GetStatus(r.Context(), &leatv1.GetStatusRequest{})
	if err != nil {
		return err
	}
	return renderPage(w, r, "status", response)
}
