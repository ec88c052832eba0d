package console_test

import (
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/leattest"
)

// newGroupForm returns the form of an action on the group "billing" of the topic "orders". extraFields
// alternates names and values.
func newGroupForm(action string, extraFields ...string) url.Values {
	form := url.Values{"action": {action}, "topic": {"orders"}, "group": {"billing"}}
	for field := range slices.Chunk(extraFields, 2) {
		form.Add(field[0], field[1])
	}
	return form
}

func requireGroupCounts(t *testing.T, broker *leattest.Broker, expectedReady, expectedDead int64) {
	t.Helper()
	response, err := broker.GetGroup(t.Context(), &leatv1.GetGroupRequest{Topic: "orders", Group: "billing"})
	require.NoError(t, err)
	require.Equal(t, expectedReady, response.GetGroup().GetStats().GetReady(), "ready messages")
	require.Equal(t, expectedDead, response.GetGroup().GetStats().GetDead(), "dead letters")
}

func TestActionsOnDeadLettersRunOnlyAfterConfirmation(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	ids := publishPayloads(t, broker, "orders", "a", "b", "c", "d", "e")
	rejectMessages(t, broker, "orders", 5, "card declined")
	client := newConsoleClient(t, broker)

	client.post("action", newGroupForm("delete-dead", "all", "")).
		requireResponse(http.StatusOK, "Delete all dead letters of group billing in topic orders")
	client.post("action", newGroupForm("delete-dead", "confirmed", "")).
		requireResponse(http.StatusBadRequest, "requires at least 1 selected message")
	client.get("action?" + newGroupForm("delete-dead", "all", "", "confirmed", "").Encode()).
		requireResponse(http.StatusMethodNotAllowed)
	requireGroupCounts(t, broker, 0, 5)

	client.confirmAction(newGroupForm("redrive", "selected", ids[0], "selected", ids[1])).
		requireResponse(http.StatusOK, "Dead letters redriven: 2.", "card declined")
	requireGroupCounts(t, broker, 2, 3)
	client.confirmAction(newGroupForm("delete-dead", "selected", ids[2])).
		requireResponse(http.StatusOK, "Dead letters deleted: 1.")
	requireGroupCounts(t, broker, 2, 2)
	client.confirmAction(newGroupForm("redrive", "all", "")).
		requireResponse(http.StatusOK, "Dead letters redriven: 2.", "No dead letters")
	requireGroupCounts(t, broker, 4, 0)
	rejectMessages(t, broker, "orders", 3, "declined again")
	client.confirmAction(newGroupForm("delete-dead", "all", "")).
		requireResponse(http.StatusOK, "Dead letters deleted: 3.")
	requireGroupCounts(t, broker, 1, 0)
}

func TestActionsOnDeliveriesGroupsAndTopics(t *testing.T) {
	t.Parallel()
	broker := leattest.Start(t)
	publishPayloads(t, broker, "orders", "a", "b", "c")
	client := newConsoleClient(t, broker)
	for _, step := range []struct {
		action, expectedResult      string
		expectedReady, expectedDead int64
	}{
		{"release", "Deliveries released: 1.", 3, 0},
		{"reject", "Deliveries rejected: 1.", 2, 1},
		{"skip", "at the end of the log", 0, 1},
		{"replay", "at the earliest retained message", 3, 1},
	} {
		form := newGroupForm(step.action)
		if step.action == "release" || step.action == "reject" {
			pullMessage(t, broker, "orders")
			inputs := client.get("unsettled?topic=orders&group=billing").findElements("input")
			form.Set("selected", getAttribute(inputs[len(inputs)-1], "value"))
		}
		client.confirmAction(form).requireResponse(http.StatusOK, step.expectedResult)
		requireGroupCounts(t, broker, step.expectedReady, step.expectedDead)
	}
	client.post("action", newGroupForm("delete-topic")).
		requireResponse(http.StatusOK, "Delete topic orders").assertOmits("billing")
	client.confirmAction(newGroupForm("delete-group")).
		requireResponse(http.StatusOK, "The group is deleted.", "No groups yet")
	client.confirmAction(url.Values{"action": {"purge"}, "topic": {"orders"}}).
		requireResponse(http.StatusOK, "Messages purged: 3.", "Retained messages 0")
	client.confirmAction(url.Values{"action": {"delete-topic"}, "topic": {"orders"}}).
		requireResponse(http.StatusOK, "The topic is deleted.", "No topics yet")
	_, err := broker.GetTopic(t.Context(), &leatv1.GetTopicRequest{Topic: "orders"})
	assert.Equal(t, codes.NotFound, status.Code(err))
}
