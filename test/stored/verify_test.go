//go:build unix

package stored

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

// verifyDataSet restores d into a new Redis and requires a broker to find all of it. If afterExpiry is true, it first
// waits until Redis's clock passes d.Until.
func verifyDataSet(t *testing.T, d *dataSet, afterExpiry bool) {
	t.Helper()
	redis := redistest.Start(t, redistest.Options{})
	if afterExpiry {
		require.True(t, wait.Poll(max(time.Until(d.Until), 0)+wait.Timeout, func() bool {
			return redis.Client().Time(t.Context()).Val().After(d.Until)
		}), "Redis's clock did not reach %v", d.Until)
	}
	for key, value := range d.Keys {
		require.NoError(t, redis.Client().Restore(t.Context(), key, 0, string(value)).Err())
	}
	broker := brokertest.Start(t, redis.URL())
	for _, topic := range d.Topics {
		t.Run(topic.Name, func(t *testing.T) {
			v := topicVerifier{topic: topic, t: t, broker: broker}
			v.verifySettings()
			v.verifyAndRedriveDeadLetter()
			undelivered := []state{ready, released, behindKey, orphaned, dead}
			if !afterExpiry {
				v.verifyStates()
				v.verifyLog()
				v.verifyDuplicates()
				v.removeWaitingMessages()
			} else {
				undelivered = append(undelivered, inFlight, retrying, scheduled)
			}
			v.verifyDeliveries(v.filterByState(undelivered...))
			v.verifyEmpty()
		})
	}
}

// topicVerifier verifies one topic.
type topicVerifier struct {
	topic
	t      *testing.T
	broker *brokertest.Broker
}

func (v *topicVerifier) filterByState(states ...state) []*record {
	return slices.DeleteFunc(slices.Clone(v.Messages),
		func(m *record) bool { return !slices.Contains(states, m.State) })
}

func (v *topicVerifier) assertMatchesRecord(actual *leatv1.Delivery, expected *record) {
	v.t.Helper()
	assert.Equal(v.t, expected.Text, string(actual.GetData()))
	assert.Equal(v.t, expected.Key, actual.GetKey(), expected.Text)
	assert.Equal(v.t, expected.Attributes, actual.GetAttributes(), expected.Text)
	if expected.ID != "" {
		assert.Equal(v.t, expected.ID, actual.GetId(), expected.Text)
	}
}

func (v *topicVerifier) describe() (*leatv1.Topic, *leatv1.Group) {
	topic, err := v.broker.GetTopic(v.t.Context(), &leatv1.GetTopicRequest{Topic: v.Name})
	require.NoError(v.t, err)
	groups, err := v.broker.ListGroups(v.t.Context(), &leatv1.ListGroupsRequest{Topic: v.Name})
	require.NoError(v.t, err)
	require.Len(v.t, groups.GetGroups(), 1)
	return topic.GetTopic(), groups.GetGroups()[0]
}

func (v *topicVerifier) verifySettings() {
	listed, err := v.broker.ListTopics(v.t.Context(), &leatv1.ListTopicsRequest{Prefix: v.Name})
	require.NoError(v.t, err)
	topic, group := v.describe()
	assert.Len(v.t, listed.GetTopics(), 1)
	assert.Equal(v.t, v.Partitions, topic.GetConfig().GetPartitions())
	assert.Equal(v.t, v.Layout, topic.GetConfig().GetLayout())
	assert.Equal(v.t, v.StreamKey, topic.GetConfig().GetStreamKey())
	assert.Equal(v.t, groupName, group.GetName())
	assert.EqualValues(v.t, maxAttempts, group.GetConfig().GetMaxAttempts())
}

func (v *topicVerifier) verifyAndRedriveDeadLetter() {
	page, err := v.broker.ListDeadLetters(v.t.Context(),
		&leatv1.ListDeadLettersRequest{Topic: v.Name, Group: groupName})
	require.NoError(v.t, err)
	deadLetters := page.GetDeadLetters()
	require.Len(v.t, deadLetters, 1)
	require.Equal(v.t, nackReason, deadLetters[0].GetReason())
	v.assertMatchesRecord(deadLetters[0].GetDelivery(), v.filterByState(dead)[0])
	_, err = v.broker.RedriveDeadLetters(v.t.Context(),
		&leatv1.RedriveDeadLettersRequest{Topic: v.Name, Group: groupName, All: true})
	require.NoError(v.t, err)
}

// expectedAPIStates omits the orphaned and redriven messages, whose state may change at any time.
var expectedAPIStates = map[state]leatv1.MessageState{
	retained:  leatv1.MessageState_MESSAGE_STATE_DONE,
	acked:     leatv1.MessageState_MESSAGE_STATE_DONE,
	inFlight:  leatv1.MessageState_MESSAGE_STATE_IN_FLIGHT,
	released:  leatv1.MessageState_MESSAGE_STATE_READY,
	retrying:  leatv1.MessageState_MESSAGE_STATE_RETRYING,
	behindKey: leatv1.MessageState_MESSAGE_STATE_READY,
	ready:     leatv1.MessageState_MESSAGE_STATE_READY,
	scheduled: leatv1.MessageState_MESSAGE_STATE_SCHEDULED,
}

func (v *topicVerifier) verifyStates() {
	for _, m := range v.Messages {
		if m.ID == "" {
			continue
		}
		actual, err := v.broker.GetMessage(v.t.Context(), &leatv1.GetMessageRequest{Topic: v.Name, Id: m.ID})
		require.NoError(v.t, err)
		v.assertMatchesRecord(actual.GetMessage(), m)
		if expected, ok := expectedAPIStates[m.State]; ok {
			require.Len(v.t, actual.GetGroups(), 1, m.Text)
			assert.Equal(v.t, expected, actual.GetGroups()[0].GetState(), "%s (%s)", m.Text, m.State)
		}
	}
}

func (v *topicVerifier) verifyLog() {
	page, err := v.broker.ListMessages(v.t.Context(), &leatv1.ListMessagesRequest{Topic: v.Name})
	require.NoError(v.t, err)
	for _, m := range v.Messages {
		listed := slices.ContainsFunc(page.GetMessages(),
			func(d *leatv1.Delivery) bool { return string(d.GetData()) == m.Text })
		assert.Equal(v.t, m.State != scheduled, listed, "whether %s (%s) is in the log", m.Text, m.State)
	}
}

func (v *topicVerifier) verifyDuplicates() {
	for _, m := range v.Messages {
		if m.IdempotencyKey == "" && m.CallKey == "" {
			continue
		}
		response, err := v.broker.Publish(v.t.Context(),
			&leatv1.PublishRequest{
				Topic:          v.Name,
				IdempotencyKey: m.CallKey,
				Messages:       []*leatv1.Message{m.toMessage()},
			})
		require.NoError(v.t, err)
		assert.True(v.t, response.GetResults()[0].GetDuplicate(), m.Text)
		assert.Equal(v.t, m.ID, response.GetResults()[0].GetId(), m.Text)
	}
}

// removeWaitingMessages acknowledges or cancels the messages that would otherwise wait until the data set expires.
// It uses the tokens and ids that the writing version returned.
func (v *topicVerifier) removeWaitingMessages() {
	for _, m := range v.filterByState(inFlight, retrying) {
		v.ack(m.Token)
	}
	for _, m := range v.filterByState(scheduled) {
		request := &leatv1.CancelRequest{Topic: v.Name, Ids: []string{m.ID}}
		if m.Key != "" {
			request.Ids, request.Keys = nil, []string{m.Key}
		}
		response, err := v.broker.Cancel(v.t.Context(), request)
		require.NoError(v.t, err)
		assert.Equal(v.t, []string{m.ID}, response.GetCancelledIds(), m.Text)
	}
}

func (v *topicVerifier) ack(token string) {
	_, err := v.broker.Ack(v.t.Context(),
		&leatv1.AckRequest{Topic: v.Name, Group: groupName, AckTokens: []string{token}})
	require.NoError(v.t, err)
}

func (v *topicVerifier) verifyDeliveries(undelivered []*record) {
	for len(undelivered) > 0 {
		pulled, err := v.broker.Pull(v.t.Context(),
			&leatv1.PullRequest{Topic: v.Name, Group: groupName, Wait: durationpb.New(time.Minute)})
		require.NoError(v.t, err)
		require.NotEmpty(v.t, pulled.GetDeliveries(), "%d messages not delivered, including %+v", len(undelivered),
			undelivered[0])
		d := pulled.GetDeliveries()[0]
		i := slices.IndexFunc(undelivered, func(m *record) bool { return m.Text == string(d.GetData()) })
		require.GreaterOrEqual(v.t, i, 0, "unexpected delivery %v", d)
		if d.GetKey() != "" {
			isReordered := slices.ContainsFunc(undelivered[:i], func(m *record) bool { return m.Key == d.GetKey() })
			assert.False(v.t, isReordered, "%v was delivered before an earlier message of its key", d)
		}
		v.assertMatchesRecord(d, undelivered[i])
		v.ack(d.GetAckToken())
		undelivered = slices.Delete(undelivered, i, i+1)
	}
}

func (v *topicVerifier) verifyEmpty() {
	topic, group := v.describe()
	stats := group.GetStats()
	assert.Zero(v.t, topic.GetStats().GetScheduled(), "scheduled")
	assert.Zero(v.t, stats.GetReady(), "ready")
	assert.Zero(v.t, stats.GetInFlight(), "in flight")
	assert.Zero(v.t, stats.GetRetrying(), "retrying")
	assert.Zero(v.t, stats.GetDead(), "dead")
}
