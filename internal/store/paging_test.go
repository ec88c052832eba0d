package store

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/ident"
)

// pagedCount exceeds what any function handles in one call.
const pagedCount = 600

// failMany publishes pagedCount messages with different keys, fails them all, and returns their payloads.
func (f *fixture) failMany(storage failureStorage, decision RetryDecision) (payloads []string) {
	f.t.Helper()
	for i := range pagedCount {
		payloads = append(payloads, strconv.Itoa(i))
	}
	for pack := range slices.Chunk(payloads, 200) {
		messages := newMessages("", pack...)
		for _, message := range messages {
			message.Key = string(message.GetData())
		}
		require.Equal(f.t, Stored, f.write(f.newWrite(ident.Normal, messages)).Outcome)
	}
	for deliveries := range slices.Chunk(f.requireFetch(payloads...), maxFailuresPerCall) {
		f.fail(storage, decision, deliveries...)
	}
	f.trim()
	f.requireInvariants()
	return payloads
}

// requireDrained requires that the group delivers exactly these payloads, and that nothing then remains stored.
func (f *fixture) requireDrained(payloads ...string) {
	f.t.Helper()
	f.requireInvariants()
	f.complete(Acked, f.requireFetch(payloads...)...)
	f.trim()
	f.requireInvariants()
	require.Zero(f.t, f.getCounts())
	require.Zero(f.t, f.getPartitionStats().GetStoredBytes())
}

func TestFunctionsContinueAfterTheirWorkLimit(t *testing.T) {
	t.Parallel()
	dead, retry := RetryDecision{IsDead: true}, RetryDecision{Delay: time.Minute}
	tests := map[string]func(*fixture, failureStorage){
		"retry": func(f *fixture, storage failureStorage) {
			payloads := f.failMany(storage, retry)
			require.Equal(f.t, payloads, f.listUnsettled(250))
			f.advanceClock(2 * time.Minute)
			require.ElementsMatch(f.t, payloads, getPayloads(f.fetchFor(firstConsumer, pagedCount)))
		},
		"redrive": func(f *fixture, storage failureStorage) {
			payloads := f.failMany(storage, dead)
			require.Equal(f.t, pagedCount, f.redrive())
			f.requireDrained(payloads...)
		},
		"deferred redrive": func(f *fixture, storage failureStorage) {
			payloads := f.failMany(storage, dead)
			require.Equal(f.t, pagedCount, f.redrivePastMaxMemory())
			f.requireDrained(payloads...)
		},
		"seek with retries": func(f *fixture, storage failureStorage) {
			payloads := f.failMany(storage, retry)
			require.NoError(f.t, f.store.Seek(f.ctx, f.group, Earliest))
			f.requireDrained(payloads...)
		},
		"seek with deferred redrives": func(f *fixture, storage failureStorage) {
			payloads := f.failMany(storage, dead)
			f.redrivePastMaxMemory()
			require.NoError(f.t, f.store.Seek(f.ctx, f.group, Earliest))
			f.requireDrained(payloads...)
		},
		"drop oldest": func(f *fixture, storage failureStorage) {
			f.failMany(storage, dead)
			f.partition.Limits.DropOldest = true
			f.partition.Limits.MaxBytes = 100
			for f.write(f.newWrite(ident.Normal, newMessages("", "new"))).Outcome == TrimInProgress {
				f.requireInvariants()
			}
			require.EqualValues(f.t, pagedCount, f.getGroupStats().GetDropped())
			f.requireDrained("new")
		},
	}
	server := startServer(t)
	for name, test := range tests {
		for _, isPlain := range []bool{false, true} {
			for _, storage := range []failureStorage{asCopy, inLog} {
				t.Run(fmt.Sprintf("%s,plain=%t,%s", name, isPlain, storage), func(t *testing.T) {
					test(server.newFixture(t, newPartitionConfig(isPlain)), storage)
				})
			}
		}
	}
}
