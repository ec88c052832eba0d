package store

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/redis/redisconn"
	"github.com/leatmq/leat/internal/store/entry"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/storecheck"
)

const (
	testNamespace = "leat"
	ackTimeout    = 30 * time.Second
	startTimeMs   = 1_800_000_000_000

	// injectedClock replaces Redis's clock by the key test-clock, in milliseconds.
	injectedClock = `return { get_time_us = function() return redis.call('GET', 'test-clock') * 1000 end }
`
)

var (
	firstConsumer  = Consumer{ID: "consume1", Name: "first", IsStream: true, AckTimeout: ackTimeout}
	secondConsumer = Consumer{ID: "consume2", Name: "second", AckTimeout: ackTimeout}
)

type testingT interface {
	require.TestingT
	Helper()
}

// testServer is a Store on its own Redis, whose functions use an injected clock.
type testServer struct {
	ctx        context.Context //nolint:containedctx // that of the test
	store      *Store
	redis      *redistest.Redis
	client     redis.UniversalClient
	checker    *storecheck.Checker
	topicCount int
}

func startServer(t *testing.T) *testServer {
	t.Helper()
	ctx := t.Context()
	server := redistest.Start(t, redistest.Options{Args: []string{"--appendonly", "no"}})
	require.NoError(t, server.Client().Set(ctx, "test-clock", startTimeMs, 0).Err())
	conn, err := redisconn.Open(ctx, redisconn.Options{URL: server.URL(), Relaxed: true})
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- conn.Run(ctx) }()
	t.Cleanup(func() {
		assert.NoError(t, <-done)
		assert.NoError(t, conn.Close())
	})
	s, err := Open(ctx, conn, testNamespace, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	overrides := map[string]string{"lib/clock.lua": injectedClock}
	require.NoError(t, storecheck.LoadLibrary(ctx, server, libraryName, overrides))
	checker, err := storecheck.New(ctx, server)
	require.NoError(t, err)
	return &testServer{ctx: ctx, store: s, redis: server, client: server.Client(), checker: checker}
}

// fixture is one partition with the ordered group "workers". Its methods fail the test on an error.
type fixture struct {
	*testServer
	t         testingT
	partition *Partition
	group     *Group
}

func newPartitionConfig(isPlain bool) PartitionConfig {
	return PartitionConfig{
		Format: entry.Format{Plain: isPlain, PayloadField: "data"},
		Limits: Limits{MaxBytes: 1 << 30, RetentionBytes: NoLimit, DedupWindow: 60_000, PackSize: 1},
	}
}

func (s *testServer) newFixture(t testingT, config PartitionConfig) *fixture {
	t.Helper()
	s.topicCount++
	if !config.Format.Plain {
		config.Limits.PackSize = entry.MaxPackMessages
	}
	f := &fixture{testServer: s, t: t}
	f.partition = s.store.NewPartition(fmt.Sprint("topic", s.topicCount), 1, 0, "tag", config)
	_, err := s.store.OpenPartition(s.ctx, f.partition)
	require.NoError(t, err)
	return f.withGroup("workers", true, Earliest)
}

// startFixture marks the test as parallel, and returns a packed partition on a new server.
func startFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return startServer(t).newFixture(t, newPartitionConfig(false))
}

// withGroup opens another group, and returns a fixture for it.
func (f *fixture) withGroup(name string, isOrdered bool, start Start) *fixture {
	f.t.Helper()
	other := *f
	other.group = f.partition.NewGroup(name, 1, isOrdered)
	require.NoError(f.t, f.store.OpenGroup(f.ctx, other.group, start))
	return &other
}

func (f *fixture) advanceClock(duration time.Duration) {
	f.t.Helper()
	require.NoError(f.t, f.client.IncrBy(f.ctx, "test-clock", duration.Milliseconds()).Err())
}

func (f *fixture) checkInvariants() error {
	return f.checker.CheckTopic(f.ctx, testNamespace, f.partition.Topic)
}

func (f *fixture) requireInvariants() {
	f.t.Helper()
	require.NoError(f.t, f.checkInvariants())
}

func newMessages(key string, payloads ...string) (messages []*leatv1.Message) {
	for _, payload := range payloads {
		messages = append(messages, &leatv1.Message{Key: key, Data: []byte(payload)})
	}
	return messages
}

// newWrite has an entry for each of packs, or in a plain partition for each message.
func (f *fixture) newWrite(priority ident.Priority, packs ...[]*leatv1.Message) *Write {
	write := &Write{}
	for _, messages := range packs {
		for len(messages) > 0 {
			encoded := f.partition.Format.Encode(priority, messages, false)
			write.Entries = append(write.Entries, NewEntry{encoded, priority})
			messages = messages[encoded.Count:]
		}
	}
	return write
}

func (f *fixture) write(write *Write) WriteResult {
	f.t.Helper()
	result, err := f.store.Publish(f.ctx, f.partition, write)
	require.NoError(f.t, err)
	return result
}

func (f *fixture) publish(key string, payloads ...string) {
	f.t.Helper()
	require.Equal(f.t, Stored, f.write(f.newWrite(ident.Normal, newMessages(key, payloads...))).Outcome)
}

func (f *fixture) publishDelayed(delay time.Duration, key, payload string) ident.ID {
	f.t.Helper()
	result := f.write(&Write{Delayed: []DelayedMessage{{
		Fields: f.partition.Format.EncodeDelayed(ident.Normal, newMessages(key, payload)[0]),
		Key:    key, TimeMs: uint64(delay.Milliseconds()), IsRelative: true, Priority: ident.Normal,
	}}})
	require.Equal(f.t, Stored, result.Outcome)
	due := result.Offsets.NowMs + uint64(delay.Milliseconds())
	entryID := ident.EntryID{Ms: due, Seq: result.Offsets.Before[DelayedPriority].Seq}
	return ident.ID{Position: ident.Position{Priority: ident.Normal, Entry: entryID}, Delayed: true}
}

func (f *fixture) promoteDelayed() Due {
	f.t.Helper()
	next, err := f.store.PromoteDelayed(f.ctx, f.partition)
	require.NoError(f.t, err)
	return next
}

func (f *fixture) trim() {
	f.t.Helper()
	_, _, err := f.store.Trim(f.ctx, f.partition, f.partition.Limits)
	require.NoError(f.t, err)
}

// delivery is a leased message. Its Record is nil if Redis no longer has it.
type delivery struct {
	entry.Message
	token ident.Token
}

func getPayloads(deliveries []delivery) (payloads []string) {
	for _, d := range deliveries {
		payloads = append(payloads, string(d.Data))
	}
	return payloads
}

func getTokens(deliveries ...delivery) (tokens []ident.Token) {
	for _, d := range deliveries {
		tokens = append(tokens, d.token)
	}
	return tokens
}

// fetchFor fetches until consumer has credit messages or the group has no more.
func (f *fixture) fetchFor(consumer Consumer, credit int) (deliveries []delivery) {
	f.t.Helper()
	for hasMore := true; hasMore && len(deliveries) < credit; {
		request := FetchRequest{Consumer: consumer, Credit: credit - len(deliveries), ByteCredit: 1 << 20, IsIdle: true}
		result, err := f.store.Fetch(f.ctx, f.group, []FetchRequest{request}, FetchOptions{})
		require.NoError(f.t, err)
		hasMore = result.HasMore || result.NeedsIdleConsumer || result.NextRetry.Passed
		for _, lease := range result.Leases[0] {
			for _, index := range lease.Indexes {
				d := delivery{token: lease.Token}
				d.token.Index = index
				if d.token.Storage == ident.StoredInLog {
					d.Message, err = lease.Content.Find(d.token)
				} else if lease.Copy != "" {
					d.Message, err = entry.DecodeCopy(lease.Copy)
				}
				require.NoError(f.t, err)
				deliveries = append(deliveries, d)
			}
		}
	}
	return deliveries
}

// requireFetch requires that exactly these payloads can be fetched, in this order.
func (f *fixture) requireFetch(payloads ...string) []delivery {
	f.t.Helper()
	deliveries := f.fetchFor(firstConsumer, 1000)
	require.Equal(f.t, payloads, getPayloads(deliveries))
	return deliveries
}

func (f *fixture) complete(reason CompletionReason, deliveries ...delivery) {
	f.t.Helper()
	_, err := f.store.CompleteMessages(f.ctx, f.group, reason, getTokens(deliveries...))
	require.NoError(f.t, err)
}

// failureStorage is where a failed message is stored.
type failureStorage string

const (
	asCopy failureStorage = "copy"
	inLog  failureStorage = "log"
)

// fail spends the attempt of each delivery, whose token must be current.
func (f *fixture) fail(storage failureStorage, decision RetryDecision, deliveries ...delivery) {
	f.t.Helper()
	var failures []*Failure
	for _, d := range deliveries {
		failure := &Failure{Token: d.token, RetryDecision: decision, Reason: "failed"}
		failure.Attempts = d.token.Attempt
		if storage == asCopy && d.token.Storage == ident.StoredInLog {
			failure.MessageID = d.ID.String()
			failure.Copy = entry.EncodeCopy(d.Message)
			failure.MessageBytes = d.Bytes()
		}
		failures = append(failures, failure)
	}
	count, _, err := f.store.Fail(f.ctx, f.group, failures, FailOptions{AllowsOOM: storage == inLog})
	require.NoError(f.t, err)
	require.Len(f.t, failures, count)
	for _, failure := range failures {
		require.True(f.t, failure.WasCurrent)
	}
}

func (f *fixture) reject(storage failureStorage, deliveries ...delivery) {
	f.t.Helper()
	f.fail(storage, RetryDecision{IsDead: true}, deliveries...)
}

// redrive redrives the messages of deliveries, or all dead letters if there are none.
func (f *fixture) redrive(deliveries ...delivery) int {
	f.t.Helper()
	var ids []string
	for _, d := range deliveries {
		ids = append(ids, d.ID.String())
	}
	count, err := f.store.RedriveDeadLetters(f.ctx, f.group, ids)
	require.NoError(f.t, err)
	return int(count)
}

// redrivePastMaxMemory is redrive while Redis is full, so that the redrive is deferred.
func (f *fixture) redrivePastMaxMemory(deliveries ...delivery) int {
	f.t.Helper()
	require.NoError(f.t, f.client.ConfigSet(f.ctx, "maxmemory", "1").Err())
	defer func() { require.NoError(f.t, f.client.ConfigSet(f.ctx, "maxmemory", "0").Err()) }()
	return f.redrive(deliveries...)
}

// listDeadLetters returns the payloads of the dead letters, which it reads in small pages.
func (f *fixture) listDeadLetters() (payloads []string) {
	f.t.Helper()
	for minSerial := int64(0); ; {
		letters, err := f.store.ListDeadLetters(f.ctx, f.group, minSerial, 3)
		require.NoError(f.t, err)
		if len(letters) == 0 {
			return payloads
		}
		for _, letter := range letters {
			payloads = append(payloads, string(letter.Message.Data))
			minSerial = letter.Serial + 1
		}
	}
}

// listUnsettled returns the payloads of the messages that are in flight or retrying. It starts a new scan after every
// pageSize messages.
func (f *fixture) listUnsettled(pageSize int) (payloads []string) {
	f.t.Helper()
	for after := (ident.Position{}); ; {
		scan := f.store.ScanUnsettled([]*Group{f.group}, after, false)
		for range pageSize {
			next, err := scan.Next(f.ctx)
			require.NoError(f.t, err)
			if next == nil {
				return payloads
			}
			payloads = append(payloads, string(next.Message.Data))
			after = next.Position
		}
	}
}

func (f *fixture) findExpiredLeases() []ExpiredLease {
	f.t.Helper()
	leases, err := f.store.FindExpiredLeases(f.ctx, f.group)
	require.NoError(f.t, err)
	return leases
}

func (f *fixture) getMessageStatus(id ident.ID) MessageStatus {
	f.t.Helper()
	status, err := f.store.GetMessageStatus(f.ctx, f.group, id, &id.Position)
	require.NoError(f.t, err)
	return status
}

type groupCounts struct{ ready, inFlight, retrying, dead int64 }

func (f *fixture) getGroupStats() *leatv1.GroupStats {
	f.t.Helper()
	stats, err := f.store.GetGroupStats(f.ctx, f.group)
	require.NoError(f.t, err)
	return stats.Counts
}

func (f *fixture) getCounts() groupCounts {
	f.t.Helper()
	stats := f.getGroupStats()
	return groupCounts{stats.GetReady(), stats.GetInFlight(), stats.GetRetrying(), stats.GetDead()}
}

func (f *fixture) getPartitionStats() *leatv1.TopicStats {
	f.t.Helper()
	stats, _, err := f.store.GetPartitionStats(f.ctx, f.partition)
	require.NoError(f.t, err)
	return stats
}

// getGroupKey returns the group's Redis key with this suffix.
func (f *fixture) getGroupKey(suffix string) string { return f.group.Key() + "|" + suffix }

// populateAllStates gives the group a message in every state, in each kind of storage.
func (f *fixture) populateAllStates() {
	f.t.Helper()
	f.publishDelayed(time.Hour, "", "delayed")
	f.publish("", "0", "1", "2", "3", "4", "5", "6", "7")
	f.publish("key", "head", "blocked")
	d := f.requireFetch("0", "1", "2", "3", "4", "5", "6", "7", "head")
	f.fail(asCopy, RetryDecision{Delay: time.Minute}, d[0])
	f.fail(inLog, RetryDecision{Delay: time.Minute}, d[1])
	f.fail(asCopy, RetryDecision{}, d[2])
	f.reject(asCopy, d[3:5]...)
	f.reject(inLog, d[5:7]...)
	require.Equal(f.t, 2, f.redrivePastMaxMemory(d[3], d[5]))
	f.requireInvariants()
}
