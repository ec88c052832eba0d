package store

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/ident"
)

// functionTests has a test for each file in lua/functions. Each runs on a new partition of either layout.
var functionTests = map[string]func(*testing.T, *fixture){
	"cancel_delayed":         testCancelDelayed,
	"claim_idle_entries":     testClaimIdleEntries,
	"complete":               testComplete,
	"delete_expired_entries": testDeleteExpiredEntries,
	"drop_group":             testDropGroup,
	"drop_partition":         testDropPartition,
	"extend":                 testExtend,
	"fail":                   testFail,
	"fetch":                  testFetch,
	"find_delayed":           testFindDelayed,
	"find_expired_leases":    testFindExpiredLeases,
	"get_contents":           testGetContents,
	"get_group_stats":        testGetGroupStats,
	"get_message_status":     testGetMessageStatus,
	"get_partition_stats":    testGetPartitionStats,
	"get_record":             testGetRecord,
	"heartbeat":              testHeartbeat,
	"list_dead_letters":      testListDeadLetters,
	"list_records":           testListRecords,
	"list_source_topics":     testListSourceTopics,
	"list_streams":           testListStreams,
	"list_unsettled":         testListUnsettled,
	"open_group":             testOpenGroup,
	"open_partition":         testOpenPartition,
	"peek_list":              testPeekList,
	"promote_delayed":        testPromoteDelayed,
	"publish":                testPublish,
	"purge":                  testPurge,
	"put_record":             testPutRecord,
	"read_log":               testReadLog,
	"register_consumer":      testRegisterConsumer,
	"release":                testRelease,
	"remove_dead_letters":    testRemoveDeadLetters,
	"renew_leases":           testRenewLeases,
	"seek":                   testSeek,
	"trim":                   testTrim,
	"unregister_consumer":    testUnregisterConsumer,
	"update_next_expiry":     testUpdateNextExpiry,
}

func TestFunctionsAreDocumentedAndTested(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("lua/functions/*.lua")
	require.NoError(t, err)
	var names []string
	for _, path := range paths {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Regexp(t, `(?ms)^-- Arguments\b.*^-- Results\b`, string(source), path)
		names = append(names, strings.TrimSuffix(filepath.Base(path), ".lua"))
	}
	require.ElementsMatch(t, names, slices.Collect(maps.Keys(functionTests)))
}

func TestFunctions(t *testing.T) {
	t.Parallel()
	for _, isPlain := range []bool{false, true} {
		t.Run(fmt.Sprint("plain=", isPlain), func(t *testing.T) {
			t.Parallel()
			server := startServer(t)
			// The slow log then shows which functions a test has called.
			require.NoError(t, server.client.ConfigSet(server.ctx, "slowlog-log-slower-than", "0").Err())
			require.NoError(t, server.client.ConfigSet(server.ctx, "slowlog-max-len", "10000").Err())
			for _, name := range slices.Sorted(maps.Keys(functionTests)) {
				t.Run(name, func(t *testing.T) { runFunctionTest(t, server, name, isPlain) })
			}
		})
	}
}

func runFunctionTest(t *testing.T, server *testServer, name string, isPlain bool) {
	require.NoError(t, server.client.FlushAll(server.ctx).Err())
	require.NoError(t, server.client.Set(server.ctx, "test-clock", startTimeMs, 0).Err())
	f := server.newFixture(t, newPartitionConfig(isPlain))
	require.NoError(t, f.client.Do(f.ctx, "slowlog", "reset").Err())
	functionTests[name](t, f)

	commands, err := f.client.SlowLogGet(f.ctx, -1).Result()
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(commands, func(command redis.SlowLog) bool {
		return len(command.Args) > 1 && strings.TrimSuffix(command.Args[1], "_allow_oom") == libraryName+"_"+name
	}), "the test did not call the function %s", name)
	f.requireInvariants()
}

func testOpenPartition(t *testing.T, f *fixture) {
	require.NoError(t, f.client.XGroupCreateMkStream(f.ctx, "external", "readers", "0").Err())
	config := newPartitionConfig(true)
	config.Stream = "external"
	groups, err := f.store.OpenPartition(f.ctx, f.store.NewPartition("other", 2, 0, "tag", config))
	require.NoError(t, err)
	require.Equal(t, []string{"readers"}, groups)
	_, err = f.store.OpenPartition(f.ctx, f.store.NewPartition("other", 1, 0, "tag", config))
	require.ErrorIs(t, err, ErrStale)

	const newerFormat = "\x02"
	key := f.store.NewPartition("other", 2, 0, "tag", config).stateKey()
	require.NoError(t, f.client.SetRange(f.ctx, key, 0, newerFormat).Err())
	_, err = f.store.OpenPartition(f.ctx, f.store.NewPartition("other", 2, 0, "tag", config))
	require.ErrorIs(t, err, apierror.NewerFormat)
}

func testDropPartition(t *testing.T, f *fixture) {
	dropped := f.newFixture(t, f.partition.PartitionConfig)
	dropped.populateAllStates()
	for range 2 {
		require.NoError(t, f.store.DropPartition(f.ctx, dropped.partition))
	}
	require.Empty(t, f.client.Keys(f.ctx, dropped.partition.prefix+"*").Val())
}

func testOpenGroup(_ *testing.T, f *fixture) {
	f.publish("", "old")
	f.advanceClock(time.Second)
	f.publish("", "new")
	f.withGroup("earliest", true, Earliest).requireFetch("old", "new")
	f.withGroup("time", true, Start(fmt.Sprint(startTimeMs+1000))).requireFetch("new")
	f.withGroup("latest", true, Latest).requireFetch()
	f.withGroup("latest", true, Earliest).requireFetch() // An existing group keeps its position.
}

func testDropGroup(t *testing.T, f *fixture) {
	f.populateAllStates()
	for range 2 {
		require.NoError(t, f.store.DropGroup(f.ctx, f.group))
	}
	require.Empty(t, f.client.Keys(f.ctx, f.getGroupKey("*")).Val())
	_, err := f.store.GetGroupStats(f.ctx, f.group)
	require.ErrorIs(t, err, ErrStale)
}

func testPublish(t *testing.T, f *fixture) {
	write := f.newWrite(ident.Normal, newMessages("", "a", "b"))
	value := append([]byte{PriorityBit(ident.Normal)}, "own"...)
	write.DedupRecords = []DedupRecord{{Name: []byte("name"), Value: value}}
	stored := f.write(write)
	require.Equal(t, Stored, stored.Outcome)
	require.Equal(t, ident.EntryID{Ms: startTimeMs}, stored.Offsets.Before[ident.Normal])

	f.advanceClock(time.Minute)
	duplicate := f.write(write)
	require.Equal(t, Duplicate, duplicate.Outcome)
	require.Equal(t, "own", duplicate.ExistingRecords[0].Value)
	require.Equal(t, stored.Offsets.Before[ident.Normal], duplicate.ExistingRecords[0].Offsets.Before[ident.Normal])
	f.advanceClock(time.Millisecond)
	require.Equal(t, Stored, f.write(write).Outcome)

	f.partition.Limits.MaxMessages = 4
	full := f.write(f.newWrite(ident.Normal, newMessages("", "c", "d")))
	require.Equal(t, Full, full.Outcome)
	require.True(t, full.ExceedsMaxMessages)
	require.Equal(t, "workers", full.SlowestGroup)
	f.partition.Limits.DropOldest = true
	f.publish("", "c", "d")
	f.requireFetch("a", "b", "c", "d")
	require.EqualValues(t, 2, f.getGroupStats().GetDropped())
}

func testFetch(t *testing.T, f *fixture) {
	f.write(f.newWrite(ident.Low, newMessages("", "low")))
	f.publish("key", "head", "blocked")
	f.write(f.newWrite(ident.High, newMessages("", "high")))
	require.Equal(t, []string{"high"}, getPayloads(f.fetchFor(secondConsumer, 1)))
	f.requireFetch("head", "low")
	f.withGroup("unordered", false, Earliest).requireFetch("high", "head", "blocked", "low")

	f.publish("", "a", "b", "c", "d")
	requests := []FetchRequest{
		{Consumer: firstConsumer, Credit: 10, ByteCredit: 1 << 20},
		{Consumer: secondConsumer, Credit: 1, ByteCredit: 1 << 20},
	}
	result, err := f.store.Fetch(f.ctx, f.group, requests, FetchOptions{})
	require.NoError(t, err)
	require.Equal(t, 4, result.LeasedCount)
	require.EqualValues(t, 2+3, result.Counts[0].LeasedCount)
	require.EqualValues(t, 1+1, result.Counts[1].LeasedCount)
}

func testComplete(t *testing.T, f *fixture) {
	f.publish("", "acked", "expired", "dropped", "filtered")
	deliveries := f.requireFetch("acked", "expired", "dropped", "filtered")
	for range 2 {
		for _, d := range deliveries {
			f.complete(CompletionReason(d.Data), d)
		}
	}
	stats := f.getGroupStats()
	require.Equal(t, []int64{1, 1, 1}, []int64{stats.GetAcked(), stats.GetExpired(), stats.GetDropped()})
	require.Zero(t, f.getCounts())

	// A late ack leaves the key locked until the later delivery is settled too.
	f.publish("key", "head", "next")
	earlier := f.requireFetch("head")
	f.fail(asCopy, RetryDecision{}, earlier...)
	later := f.requireFetch("head")
	f.complete(Acked, earlier...)
	f.requireFetch()
	f.requireInvariants()
	f.complete(Acked, later...)
	f.requireFetch("next")
	require.EqualValues(t, 2, f.getGroupStats().GetAcked())
}

func testExtend(t *testing.T, f *fixture) {
	f.publish("", "extended", "not extended", "acked")
	d := f.requireFetch("extended", "not extended", "acked")
	f.complete(Acked, d[2])
	isCurrent, err := f.store.Extend(f.ctx, f.group, getTokens(d[0], d[2]), time.Hour)
	require.NoError(t, err)
	require.Equal(t, []bool{true, false}, isCurrent)
	f.advanceClock(time.Hour - time.Millisecond)
	require.Len(t, f.findExpiredLeases(), 1)
	f.advanceClock(time.Millisecond)
	require.Equal(t, d[0].token, f.findExpiredLeases()[0].Token)
}

func testRelease(t *testing.T, f *fixture) {
	f.publish("", "a")
	tokens := getTokens(f.requireFetch("a")...)
	for _, expected := range []bool{true, false} {
		isCurrent, err := f.store.Release(f.ctx, f.group, tokens, true)
		require.NoError(t, err)
		require.Equal(t, []bool{expected}, isCurrent)
	}
	require.EqualValues(t, 1, f.requireFetch("a")[0].token.Attempt)
}

func testFail(t *testing.T, f *fixture) {
	for _, storage := range []failureStorage{asCopy, inLog} {
		f.publish("key", "head", "next")
		f.fail(storage, RetryDecision{Delay: time.Minute}, f.requireFetch("head")...)
		f.advanceClock(time.Minute)
		f.requireFetch()
		f.advanceClock(time.Minute / 4) // A retry in the log may be this late.
		retried := f.requireFetch("head")
		require.EqualValues(t, 2, retried[0].token.Attempt)
		f.reject(storage, retried...)
		f.complete(Acked, f.requireFetch("next")...)
	}
	require.Equal(t, groupCounts{dead: 2}, f.getCounts())
}

func testFindExpiredLeases(t *testing.T, f *fixture) {
	f.publish("", "a")
	token := f.requireFetch("a")[0].token
	f.advanceClock(ackTimeout - time.Millisecond)
	require.Empty(t, f.findExpiredLeases())
	f.advanceClock(time.Millisecond)
	expected := []ExpiredLease{{Token: token, IsOnlyInPartition: true, ConsumerName: firstConsumer.Name}}
	require.Equal(t, expected, f.findExpiredLeases())
}

func testRenewLeases(t *testing.T, f *fixture) {
	f.publish("", "a")
	serial := int64(f.requireFetch("a")[0].token.Serial)
	f.advanceClock(time.Second)
	require.NoError(t, f.store.RenewLeases(f.ctx, f.group, firstConsumer.ID, serial-1))
	f.advanceClock(ackTimeout - time.Millisecond)
	require.Empty(t, f.findExpiredLeases())
	f.advanceClock(time.Millisecond)
	require.Len(t, f.findExpiredLeases(), 1)
}

// leaseTwice gives firstConsumer the leases "first" and "second", and returns the serial of the first.
func (f *fixture) leaseTwice() uint64 {
	f.publish("", "first")
	serial := f.requireFetch("first")[0].token.Serial
	f.publish("", "second")
	f.requireFetch("second")
	return serial
}

func testRegisterConsumer(t *testing.T, f *fixture) {
	counts, err := f.store.RegisterConsumer(f.ctx, f.group, firstConsumer, f.leaseTwice(), 0, 0)
	require.NoError(t, err)
	require.Equal(t, ConsumerCounts{Generation: startTimeMs * 1000, LeasedCount: 2, SettledCount: 1}, counts)
	f.requireFetch("second")

	// The broker knows of more settlements than Redis does.
	_, err = f.store.RegisterConsumer(f.ctx, f.group, firstConsumer, MaxSerial, counts.Generation, 2)
	require.NoError(t, err)
	f.requireFetch("first", "second")
}

func testUnregisterConsumer(t *testing.T, f *fixture) {
	require.NoError(t, f.store.UnregisterConsumer(f.ctx, f.group, firstConsumer.ID, time.Second, f.leaseTwice()))
	require.Equal(t, []string{"second"}, getPayloads(f.fetchFor(secondConsumer, 10)))
	require.Empty(t, f.findExpiredLeases())
	f.advanceClock(time.Second)
	expired := f.findExpiredLeases()
	require.Len(t, expired, 1)
	require.True(t, expired[0].HasCrashed)
}

func testListStreams(t *testing.T, f *fixture) {
	f.publish("", "a", "b", "c")
	f.fetchFor(secondConsumer, 1)
	f.requireFetch("b", "c")
	live, dead, err := f.store.ListStreams(f.ctx, f.group)
	require.NoError(t, err)
	expected := Stream{BrokerID: f.store.BrokerID, Name: firstConsumer.Name, InFlightCount: 2}
	require.Equal(t, map[string]Stream{firstConsumer.ID: expected}, live)
	require.Empty(t, dead)
}

func testGetContents(t *testing.T, f *fixture) {
	f.publish("", "a")
	token := f.requireFetch("a")[0].token
	ref := NewBatchRef(token)
	otherSalt := ref
	otherSalt.Salt++
	contents, err := f.store.GetContents(f.ctx, f.group, []BatchRef{ref, otherSalt})
	require.NoError(t, err)
	message, err := contents[ref].Find(token)
	require.NoError(t, err)
	require.Equal(t, "a", string(message.Data))
	require.Zero(t, contents[otherSalt])
}

func testGetGroupStats(t *testing.T, f *fixture) {
	f.populateAllStates()
	f.advanceClock(time.Second)
	require.Equal(t, groupCounts{ready: 4, inFlight: 2, retrying: 2, dead: 2}, f.getCounts())
	stats := f.getGroupStats()
	require.Equal(t, time.Second, stats.GetOldestUnsettledAge().AsDuration())
	require.EqualValues(t, 3, stats.GetRetried())
	require.EqualValues(t, 4, stats.GetDeadLettered())
}

func testGetPartitionStats(t *testing.T, f *fixture) {
	f.populateAllStates()
	stats := f.getPartitionStats()
	require.Equal(t, []int64{10, 1, 11}, []int64{stats.GetMessages(), stats.GetScheduled(), stats.GetPublished()})
}

func testGetMessageStatus(t *testing.T, f *fixture) {
	for _, storage := range []failureStorage{asCopy, inLog} {
		f.publish("", "a")
		d := f.requireFetch("a")[0]
		require.Equal(t, firstConsumer.Name, f.getMessageStatus(d.ID).GetHolder())
		f.fail(storage, RetryDecision{Delay: time.Second}, d)
		require.Equal(t, stateRetrying, f.getMessageStatus(d.ID).GetState())
		require.Equal(t, "failed", f.getMessageStatus(d.ID).GetLastReason())
		f.advanceClock(2 * time.Second)
		require.Equal(t, stateReady, f.getMessageStatus(d.ID).GetState())
		f.reject(storage, f.requireFetch("a")...)
		require.Equal(t, stateDead, f.getMessageStatus(d.ID).GetState())
		require.EqualValues(t, 2, f.getMessageStatus(d.ID).GetAttempt())
		f.redrivePastMaxMemory()
		require.Equal(t, stateReady, f.getMessageStatus(d.ID).GetState())
		f.complete(Acked, f.requireFetch("a")...)
		require.Equal(t, stateDone, f.getMessageStatus(d.ID).GetState())
	}
}

func testListUnsettled(t *testing.T, f *fixture) {
	f.populateAllStates()
	for _, pageSize := range []int{1, 100} {
		require.Equal(t, []string{"0", "1", "7", "head"}, f.listUnsettled(pageSize))
	}
}

func testListDeadLetters(t *testing.T, f *fixture) {
	f.publish("", "a", "b", "c", "d", "e", "f")
	d := f.requireFetch("a", "b", "c", "d", "e", "f")
	f.reject(asCopy, d[5], d[4])
	f.reject(inLog, d[:4]...)
	f.trim()
	require.Equal(t, []string{"f", "e", "a", "b", "c", "d"}, f.listDeadLetters())
}

func testRemoveDeadLetters(t *testing.T, f *fixture) {
	for _, storage := range []failureStorage{asCopy, inLog} {
		for _, redrive := range []func(...delivery) int{f.redrive, f.redrivePastMaxMemory} {
			f.publish("", "deleted")
			f.publish("key", "redriven")
			d := f.requireFetch("deleted", "redriven")
			f.reject(storage, d...)
			count, err := f.store.DeleteDeadLetters(f.ctx, f.group, []string{d[0].ID.String(), "unknown"})
			require.NoError(t, err)
			require.EqualValues(t, 1, count)

			f.publish("key", "earlier")
			require.Equal(t, 1, redrive())
			f.complete(Acked, f.requireFetch("earlier")...)
			redriven := f.requireFetch("redriven")
			require.Equal(t, d[1].ID, redriven[0].ID)
			require.EqualValues(t, 1, redriven[0].token.Attempt)
			f.complete(Acked, redriven...)
		}
	}
	require.Zero(t, f.getCounts())
}

func testSeek(t *testing.T, f *fixture) {
	f.publish("", "trimmed")
	f.fail(asCopy, RetryDecision{Delay: time.Hour}, f.requireFetch("trimmed")...)
	f.trim()
	f.publish("", "stored")
	stale := f.requireFetch("stored")
	require.NoError(t, f.store.Seek(f.ctx, f.group, Earliest))
	f.complete(Acked, stale...)
	f.requireFetch("trimmed", "stored")
	require.NoError(t, f.store.Seek(f.ctx, f.group, Latest))
	require.Zero(t, f.getCounts())
}

func testPurge(t *testing.T, f *fixture) {
	f.populateAllStates()
	count, err := f.store.Purge(f.ctx, f.partition)
	require.NoError(t, err)
	require.EqualValues(t, 11, count)
	require.Zero(t, f.getCounts())
	require.Zero(t, f.getPartitionStats().GetStoredBytes())
	f.publish("key", "new")
	f.requireFetch("new")
}

func testTrim(t *testing.T, f *fixture) {
	f.partition.Limits.Retention = 1000
	f.publish("", "acked")
	f.complete(Acked, f.requireFetch("acked")...)
	f.publish("", "dead")
	f.reject(inLog, f.requireFetch("dead")...)
	for _, expected := range []int64{2, 1, 1} {
		f.advanceClock(999 * time.Millisecond)
		f.trim()
		require.Equal(t, expected, f.getPartitionStats().GetMessages())
	}
}

func testReadLog(t *testing.T, f *fixture) {
	f.publish("", "trimmed")
	f.complete(Acked, f.requireFetch("trimmed")...)
	f.trim()
	f.publish("", "a")
	f.publish("", "b")
	page, err := f.store.ReadLog(f.ctx, f.partition, ident.Normal, ident.LogCursor{}, false, 1<<20)
	require.NoError(t, err)
	require.Len(t, page.Entries, 2)
	require.Equal(t, "a", string(page.Entries[0].Records[0].Data))
	require.Equal(t, []int64{3, 1, 1}, []int64{page.Total, page.Removed, page.Offset})
	require.True(t, page.CursorTrimmed)

	page, err = f.store.ReadLog(f.ctx, f.partition, ident.Normal, ident.LogCursor{Entry: page.Last}, true, 1)
	require.NoError(t, err)
	require.Len(t, page.Entries, 1)
	require.Equal(t, "b", string(page.Entries[0].Records[0].Data))
	require.True(t, page.More)
}

func testPromoteDelayed(t *testing.T, f *fixture) {
	f.publishDelayed(2*time.Second, "", "later")
	id := f.publishDelayed(time.Second, "", "earlier")
	f.advanceClock(time.Second)
	require.NotZero(t, f.promoteDelayed())
	f.requireFetch()
	f.advanceClock(time.Minute)
	require.Zero(t, f.promoteDelayed())
	require.Equal(t, id, f.requireFetch("earlier", "later")[0].ID)
}

func testFindDelayed(t *testing.T, f *fixture) {
	id := f.publishDelayed(time.Second, "", "a")
	scheduled, entryID, err := f.store.FindDelayed(f.ctx, f.partition, id)
	require.NoError(t, err)
	require.Equal(t, "a", string(scheduled.Data))
	require.Nil(t, entryID)
	f.advanceClock(2 * time.Second)
	f.promoteDelayed()
	scheduled, entryID, err = f.store.FindDelayed(f.ctx, f.partition, id)
	require.NoError(t, err)
	require.Nil(t, scheduled)
	require.Equal(t, &ident.EntryID{Ms: startTimeMs + 2000, Seq: 1}, entryID)
}

func testCancelDelayed(t *testing.T, f *fixture) {
	byID, byKey := f.publishDelayed(time.Hour, "", "by id"), f.publishDelayed(time.Hour, "key", "by key")
	due := f.publishDelayed(time.Second, "key", "due")
	f.publishDelayed(time.Hour, "other", "kept")
	f.advanceClock(2 * time.Second)
	var cancelled []ident.ID
	require.NoError(t, f.store.CancelDelayed(f.ctx, f.partition, []ident.ID{byID, due}, []string{"key"},
		func(id ident.ID) { cancelled = append(cancelled, id) }))
	require.Equal(t, []ident.ID{byID, byKey}, cancelled)
	require.EqualValues(t, 2, f.getPartitionStats().GetScheduled())
}

func testUpdateNextExpiry(t *testing.T, f *fixture) {
	getState := func() ExpiryState {
		state, err := f.store.GetExpiryState(f.ctx, f.partition)
		require.NoError(t, err)
		return state
	}
	beforeWrite := getState()
	require.Zero(t, beforeWrite.Next)
	write := f.newWrite(ident.Normal, newMessages("", "a"))
	write.MinTTL = 500
	f.write(write)
	require.False(t, getState().Next.Passed)
	f.advanceClock(500 * time.Millisecond)
	require.True(t, getState().Next.Passed)

	require.NoError(t, f.store.SetNextExpiry(f.ctx, f.partition, beforeWrite, 0))
	require.NotZero(t, getState().Next, "the scan can have missed the write")
	require.NoError(t, f.store.SetNextExpiry(f.ctx, f.partition, getState(), 0))
	require.Zero(t, getState().Next)
}

func testDeleteExpiredEntries(t *testing.T, f *fixture) {
	f.publish("", "pending")
	f.requireFetch("pending")
	f.publish("", "expired")
	f.publish("", "kept")
	ids := []ident.EntryID{{Ms: startTimeMs, Seq: 1}, {Ms: startTimeMs, Seq: 2}}
	require.NoError(t, f.store.DeleteExpiredEntries(f.ctx, f.partition, ident.Normal, ids))
	require.EqualValues(t, 2, f.getPartitionStats().GetMessages())
	require.EqualValues(t, 1, f.getGroupStats().GetExpired())
	f.requireFetch("kept")
}

func testClaimIdleEntries(t *testing.T, f *fixture) {
	f.publish("", "idle")
	f.publish("", "active")
	key := f.partition.getNormalLogKey()
	require.NoError(t, f.client.Do(f.ctx, "xreadgroup", "group", "workers", "external", "streams", key, ">").Err())
	idleID, idleTime := fmt.Sprint(startTimeMs, "-1"), 2*time.Hour.Milliseconds()
	setIdleTime := []any{"xclaim", key, "workers", "external", 0, idleID, "idle", idleTime, "justid"}
	require.NoError(t, f.client.Do(f.ctx, setIdleTime...).Err())
	_, err := f.store.ClaimIdleEntries(f.ctx, f.group, time.Hour)
	require.NoError(t, err)
	require.EqualValues(t, 2, f.requireFetch("idle")[0].token.Attempt)
	require.EqualValues(t, 1, f.client.XAck(f.ctx, key, "workers", fmt.Sprint(startTimeMs, "-2")).Val())
}

func testPeekList(t *testing.T, f *fixture) {
	require.NoError(t, f.client.RPush(f.ctx, "list", "a", "b", "c").Err())
	items, err := f.store.PeekList(f.ctx, f.partition, SourceList{Key: "list"}, 2)
	require.NoError(t, err)
	require.Equal(t, []string{"c", "b"}, items.Items)
	items, err = f.store.PeekList(f.ctx, f.partition, SourceList{Key: "list", OldestIsLeft: true}, 2)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, items.Items)

	write := f.newWrite(ident.Normal, newMessages("", items.Items...))
	write.ListItems = items
	require.Equal(t, Stored, f.write(write).Outcome)
	require.Equal(t, SourceListChanged, f.write(write).Outcome)
	require.Equal(t, []string{"c"}, f.client.LRange(f.ctx, "list", 0, -1).Val())
}

func testHeartbeat(t *testing.T, f *fixture) {
	other := redis.Z{Score: startTimeMs, Member: "other"}
	require.NoError(t, f.client.ZAdd(f.ctx, f.store.catalog.prefix+"brokers", other).Err())
	f.advanceClock(brokerTTL - time.Millisecond)
	wasAdded, liveIDs, _, err := f.store.callHeartbeat(f.ctx, brokerTTL)
	require.NoError(t, err)
	require.True(t, wasAdded)
	require.Equal(t, []string{"other", f.store.BrokerID}, liveIDs)
	f.advanceClock(time.Millisecond)
	wasAdded, liveIDs, _, err = f.store.callHeartbeat(f.ctx, brokerTTL)
	require.NoError(t, err)
	require.False(t, wasAdded)
	require.Equal(t, []string{f.store.BrokerID}, liveIDs)
}

func (f *fixture) createRecord(name, sourceList string) error {
	update := RecordUpdate{Name: name, New: "text of " + name, UID: 1, MaxCount: 3, List: sourceList}
	return f.store.PutRecord(f.ctx, update)
}

func testPutRecord(t *testing.T, f *fixture) {
	require.NoError(t, f.createRecord("a", "list"))
	require.ErrorIs(t, f.createRecord("a", ""), ErrChanged)
	require.ErrorIs(t, f.createRecord("b", "list"), apierror.InvalidKey)
	require.ErrorIs(t, f.createRecord(GroupRecordName("b", "group"), ""), ErrChanged)
	require.NoError(t, f.createRecord("b", ""))
	require.NoError(t, f.createRecord("c", ""))
	require.ErrorIs(t, f.createRecord("d", ""), ErrTooMany)
}

func testGetRecord(t *testing.T, f *fixture) {
	require.NoError(t, f.createRecord("a", ""))
	lookup, err := f.store.GetRecord(f.ctx, "a", 1)
	require.NoError(t, err)
	require.Equal(t, RecordLookup{Text: "text of a", NextUID: startTimeMs * 1000}, lookup)
	require.NoError(t, f.store.PutRecord(f.ctx, RecordUpdate{Name: "a", Old: lookup.Text, UID: 1, Deleting: true}))
	lookup, err = f.store.GetRecord(f.ctx, "a", 1)
	require.NoError(t, err)
	require.Equal(t, RecordLookup{Deleted: true, NextUID: startTimeMs * 1000}, lookup)
}

func testListRecords(t *testing.T, f *fixture) {
	for _, name := range []string{"a1", "a2", "b", "a1|group", "a2|group"} {
		require.NoError(t, f.createRecord(name, ""))
	}
	names, texts, err := f.store.ListTopicRecords(f.ctx, "a", "a1", 10)
	require.NoError(t, err)
	require.Equal(t, []string{"a2"}, names)
	require.Equal(t, []string{"text of a2"}, texts)
	names, _, err = f.store.ListGroupRecords(f.ctx, "a1", "", 10)
	require.NoError(t, err)
	require.Equal(t, []string{"a1|group"}, names)
}

func testListSourceTopics(t *testing.T, f *fixture) {
	require.NoError(t, f.createRecord("a", ""))
	require.NoError(t, f.createRecord("b", "list"))
	topics, err := f.store.ListSourceTopics(f.ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"b"}, topics)
}
