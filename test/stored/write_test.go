//go:build unix

package stored

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

// writeDataSet makes this version store a message in every state. Each state lasts for lifetime.
func writeDataSet(t *testing.T, lifetime time.Duration) *dataSet {
	t.Helper()
	server := redistest.Start(t, redistest.Options{})
	broker := brokertest.StartProcess(t, "--redis", server.URL())
	d := &dataSet{Until: time.Now().Add(lifetime), Topics: []topic{
		{Name: "packed", Partitions: 1, Layout: leatv1.Layout_LAYOUT_PACKED},
		{Name: "partitioned", Partitions: 3, Layout: leatv1.Layout_LAYOUT_PACKED},
		{Name: "plain", Partitions: 1, Layout: leatv1.Layout_LAYOUT_PLAIN},
		{Name: "adopted", Partitions: 1, Layout: leatv1.Layout_LAYOUT_PLAIN, StreamKey: "legacy:orders"},
	}}
	for i := range d.Topics {
		w := topicWriter{
			t:        t,
			topic:    &d.Topics[i],
			broker:   broker,
			redis:    server.Client(),
			lifetime: durationpb.New(lifetime),
		}
		w.populate()
	}
	broker.Kill()
	d.Keys = dumpKeys(t, server)
	return d
}

// topicWriter populates one topic.
type topicWriter struct {
	*topic
	t        *testing.T
	broker   *brokertest.Process
	redis    redis.UniversalClient
	lifetime *durationpb.Duration
}

func (w *topicWriter) populate() {
	oldRecords := []*record{{State: retained}, {State: retained, Key: "old"}}
	external := w.addExternalEntry(retained)
	w.configure()
	w.publish(oldRecords...)
	w.pullTokens(append(oldRecords, external...)...)
	w.ack(append(oldRecords, external...)...)

	settled, leased := &record{State: acked}, &record{State: inFlight}
	requeued, failed, rejected := &record{
		State: released,
	}, &record{
		State: retrying,
		Key:   "held",
	}, &record{
		State: dead,
		Key:   "freed",
	}
	w.publish(settled, leased, requeued, failed, rejected)
	w.pullTokens(settled, leased, requeued, failed, rejected)
	w.ack(settled)
	w.nack(failed, &leatv1.NackRequest{Delay: w.lifetime})
	w.nack(rejected, &leatv1.NackRequest{Action: leatv1.NackAction_NACK_ACTION_REJECT})

	// To deliver the second message, the broker must read the first and queue it behind its key.
	w.publish(&record{State: behindKey, Key: "held"}, &record{State: orphaned, Key: "orphan"})
	w.leaseToOpenStream()
	w.nack(requeued, &leatv1.NackRequest{Action: leatv1.NackAction_NACK_ACTION_RELEASE})

	w.publish(&record{State: ready, Priority: leatv1.Priority_PRIORITY_HIGH},
		&record{State: ready, Priority: leatv1.Priority_PRIORITY_LOW},
		&record{State: ready, Text: w.Name + strings.Repeat(" compresses well", 40)},
		&record{State: ready, Key: "a"}, &record{State: ready, Key: "b"}, &record{State: ready, Key: "c"},
		&record{State: ready, IdempotencyKey: "once"})
	w.publish(&record{State: ready, CallKey: "one call"})
	w.publish(&record{State: scheduled}, &record{State: scheduled, Key: "later"})
	w.addExternalEntry(ready)
}

func (w *topicWriter) configure() {
	config := &leatv1.TopicConfig{
		Partitions:  &w.Partitions,
		Layout:      &w.Layout,
		History:     w.lifetime,
		DedupWindow: w.lifetime,
	}
	if w.StreamKey != "" {
		config.StreamKey = &w.StreamKey
	}
	_, err := w.broker.ConfigureTopic(w.t.Context(), &leatv1.ConfigureTopicRequest{Topic: w.Name, Config: config})
	require.NoError(w.t, err)
	_, err = w.broker.ConfigureGroup(w.t.Context(),
		&leatv1.ConfigureGroupRequest{
			Topic:  w.Name,
			Group:  groupName,
			Config: &leatv1.GroupConfig{MaxAttempts: new(int32(maxAttempts))},
		})
	require.NoError(w.t, err)
}

func (w *topicWriter) addRecord(r *record) {
	if r.Text == "" {
		r.Text = fmt.Sprintf("%s %d", w.Name, len(w.Messages))
	}
	w.Messages = append(w.Messages, r)
}

// addExternalEntry adds an entry to an external stream with XADD. It does nothing for other topics.
func (w *topicWriter) addExternalEntry(s state) []*record {
	if w.StreamKey == "" {
		return nil
	}
	r := &record{State: s, Attributes: map[string]string{"source": "legacy"}}
	w.addRecord(r)
	entry := &redis.XAddArgs{Stream: w.StreamKey, Values: []string{"data", r.Text, "source", "legacy"}}
	require.NoError(w.t, w.redis.XAdd(w.t.Context(), entry).Err())
	return []*record{r}
}

func (w *topicWriter) publish(records ...*record) {
	request := &leatv1.PublishRequest{Topic: w.Name, IdempotencyKey: records[0].CallKey}
	for _, r := range records {
		r.Attributes = map[string]string{"région": "süd"}
		w.addRecord(r)
		m := r.toMessage()
		if r.State == scheduled {
			m.Delay = w.lifetime
		}
		request.Messages = append(request.Messages, m)
	}
	response, err := w.broker.Publish(w.t.Context(), request)
	require.NoError(w.t, err)
	for i, result := range response.GetResults() {
		records[i].ID = result.GetId()
	}
}

// pullTokens pulls until every record has an ack token.
func (w *topicWriter) pullTokens(records ...*record) {
	tokens := map[string]string{}
	for len(tokens) < len(records) {
		pulled, err := w.broker.Pull(w.t.Context(),
			&leatv1.PullRequest{
				Topic:       w.Name,
				Group:       groupName,
				MaxMessages: 100,
				AckTimeout:  w.lifetime,
				Wait:        durationpb.New(time.Minute),
			})
		require.NoError(w.t, err)
		require.NotEmpty(w.t, pulled.GetDeliveries(), "topic %s delivered only %v", w.Name, tokens)
		for _, d := range pulled.GetDeliveries() {
			tokens[string(d.GetData())] = d.GetAckToken()
		}
	}
	for _, r := range records {
		r.Token = tokens[r.Text]
	}
}

// leaseToOpenStream opens a stream with max_in_flight 1 and leaves it open with one delivery.
func (w *topicWriter) leaseToOpenStream() {
	stream, err := w.broker.Subscribe(w.t.Context(),
		&leatv1.SubscribeRequest{Topic: w.Name, Group: groupName, MaxInFlight: 1})
	require.NoError(w.t, err)
	for {
		frame, err := stream.Recv()
		require.NoError(w.t, err)
		if len(frame.GetDeliveries()) > 0 {
			return
		}
	}
}

func (w *topicWriter) ack(records ...*record) {
	for _, r := range records {
		_, err := w.broker.Ack(w.t.Context(),
			&leatv1.AckRequest{Topic: w.Name, Group: groupName, AckTokens: []string{r.Token}})
		require.NoError(w.t, err)
	}
}

func (w *topicWriter) nack(r *record, request *leatv1.NackRequest) {
	request.Topic, request.Group, request.AckTokens, request.Reason = w.Name, groupName, []string{r.Token}, nackReason
	response, err := w.broker.Nack(w.t.Context(), request)
	require.NoError(w.t, err, r.Text)
	require.Empty(w.t, response.GetStaleTokens(), r.Text)
}
