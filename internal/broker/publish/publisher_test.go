package publish

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/broker/maintenance"
	"github.com/leatmq/leat/internal/store"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/storetest"
)

func startPublisher(t *testing.T, config *leatv1.TopicConfig) (*Publisher, *catalog.Topic, *storetest.Fixture) {
	t.Parallel()
	f := storetest.Start(t, redistest.Options{})
	promoter, expirer := maintenance.NewPromoter(f.Store, f.Log), maintenance.NewExpirer(f.Store, f.Catalog, f.Log)
	trimmer := maintenance.NewTrimmer(f.Store, f.Catalog, promoter, expirer, f.Log)
	return New(f.Store, f.Catalog, promoter, trimmer, expirer), f.ConfigureTopic(config), f
}

func newPartitionRequest(idempotencyKey string, messages ...*leatv1.Message) *partitionRequest {
	partition := &store.Partition{}
	partition.Limits = store.Limits{PackSize: 2, DedupWindow: 1}
	request := &partitionRequest{
		partition: partition, idempotencyKey: idempotencyKey, messages: messages, results: newResults(len(messages)),
	}
	request.prepare()
	return request
}

func TestRouteSelectsPartition(t *testing.T) {
	const partitionCount = 8
	p, topic, _ := startPublisher(t, &leatv1.TopicConfig{Partitions: new(int32(partitionCount))})
	routeMessage := func(requestKey string, message *leatv1.Message) int {
		request := &leatv1.PublishRequest{IdempotencyKey: requestKey, Messages: []*leatv1.Message{message}}
		return int(p.route(topic, request, newResults(1))[0].partition.Index)
	}
	// XXH64("a") is 0xd24ec4f1a98c6e5b. Stored data depends on this mapping.
	const expected = 0x5b % partitionCount
	require.Equal(t, expected, routeMessage("c", &leatv1.Message{Key: "a", IdempotencyKey: "b"}))
	require.Equal(t, expected, routeMessage("c", &leatv1.Message{IdempotencyKey: "a"}))
	require.Equal(t, expected, routeMessage("a", &leatv1.Message{}))

	usedIndexes := map[int]bool{}
	for range partitionCount {
		usedIndexes[routeMessage("", &leatv1.Message{})] = true
	}
	require.Len(t, usedIndexes, partitionCount)
}

func TestRouteSkipsMessagesOfEarlierAttempt(t *testing.T) {
	p, topic, _ := startPublisher(t, &leatv1.TopicConfig{Partitions: new(int32(2))})
	request := &leatv1.PublishRequest{Messages: []*leatv1.Message{{Text: "stored"}, {Text: "not stored"}}}
	results := []*leatv1.PublishResult{{Id: "id"}, {Duplicate: true}}
	parts := p.route(topic, request, results)
	require.Len(t, parts, 1)
	require.Equal(t, request.GetMessages()[1:], parts[0].messages)
	require.False(t, results[1].GetDuplicate())
}

func TestPublishReturnsOriginalIDsForDuplicates(t *testing.T) {
	p, topic, f := startPublisher(t, &leatv1.TopicConfig{})
	publishMessages := func(requestKey string, messages ...*leatv1.Message) (ids []string, duplicates []bool) {
		request := &leatv1.PublishRequest{Topic: topic.Name, IdempotencyKey: requestKey, Messages: messages}
		response, err := p.Publish(t.Context(), request)
		require.NoError(t, err)
		for _, result := range response.GetResults() {
			ids = append(ids, result.GetId())
			duplicates = append(duplicates, result.GetDuplicate())
		}
		return ids, duplicates
	}
	plain, delayed := &leatv1.Message{IdempotencyKey: "a"}, &leatv1.Message{Delay: durationpb.New(time.Hour)}
	firstIDs, _ := publishMessages("", plain)
	ids, duplicates := publishMessages("request", delayed, plain, &leatv1.Message{})
	require.Equal(t, firstIDs[0], ids[1])
	require.Equal(t, []bool{false, true, false}, duplicates)

	retryIDs, duplicates := publishMessages("request", delayed, plain, &leatv1.Message{})
	require.Equal(t, ids, retryIDs)
	require.Equal(t, []bool{true, true, true}, duplicates)
	require.EqualValues(t, 2, f.GetPartitionStats(topic.Partitions[0]).GetMessages())
}

func TestWriteRequestsStoresRequestThatFitsAlone(t *testing.T) {
	p, topic, _ := startPublisher(t, &leatv1.TopicConfig{MaxMessages: new(int64(2))})
	large := &partitionRequest{messages: []*leatv1.Message{{}, {}, {}}, results: newResults(3)}
	small := &partitionRequest{messages: []*leatv1.Message{{}}, results: newResults(1)}
	large.partition = topic.Partitions[0]
	small.partition = topic.Partitions[0]
	require.NoError(t, p.writeRequests(t.Context(), topic.Partitions[0], []*partitionRequest{large, small}))
	require.ErrorIs(t, large.err, apierror.TopicFull)
	require.NoError(t, small.err)
	require.NotEmpty(t, small.results[0].GetId())
}

func TestSplitByDedupKeyDefersRepeatedKeys(t *testing.T) {
	original := newPartitionRequest("a", &leatv1.Message{IdempotencyKey: "b"})
	sameRequestKey := newPartitionRequest("a", &leatv1.Message{})
	sameMessageKey := newPartitionRequest("", &leatv1.Message{IdempotencyKey: "b"})
	otherKind := newPartitionRequest("b", &leatv1.Message{IdempotencyKey: "a"})
	otherOrderingKey := newPartitionRequest("", &leatv1.Message{Key: "k", IdempotencyKey: "b"})
	first, later := splitByDedupKey(
		[]*partitionRequest{original, sameRequestKey, otherKind, sameMessageKey, otherOrderingKey})
	require.Equal(t, []*partitionRequest{original, otherKind, otherOrderingKey}, first)
	require.Equal(t, []*partitionRequest{sameRequestKey, sameMessageKey}, later)
}

func TestBuildWritePacksByPriorityAndSkipsDuplicates(t *testing.T) {
	request := newPartitionRequest("",
		&leatv1.Message{IdempotencyKey: "a", Ttl: durationpb.New(time.Minute)},
		&leatv1.Message{Priority: leatv1.Priority_PRIORITY_HIGH, Ttl: durationpb.New(time.Second)},
		&leatv1.Message{IdempotencyKey: "a"},
		&leatv1.Message{IdempotencyKey: "b", Delay: durationpb.New(time.Hour)},
		&leatv1.Message{Key: "k"},
		&leatv1.Message{})
	b := buildWrite(request.partition, []*partitionRequest{request}, time.Now().UnixMilli())
	countsByPriority := map[ident.Priority][]int{}
	for _, e := range b.Entries {
		countsByPriority[e.Priority] = append(countsByPriority[e.Priority], e.Count)
	}
	require.Equal(t, map[ident.Priority][]int{ident.High: {1}, ident.Normal: {2, 1}}, countsByPriority)
	require.Equal(t, request.relativeIDs[0], request.relativeIDs[2])
	require.EqualValues(t, 3, request.relativeIDs[5].Entry.Seq)
	require.Len(t, b.DedupRecords, 2)
	require.Len(t, b.Delayed, 1)
	require.Equal(t, b.DedupRecords[1].Name, b.Delayed[0].DedupName)
	require.EqualValues(t, time.Hour.Milliseconds(), b.Delayed[0].TimeMs)
	require.EqualValues(t, 1000, b.MinTTL)
	require.True(t, b.HasKeys)
}
