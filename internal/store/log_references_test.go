package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/ident"
)

func TestRedriveDeliversEachGroupItsOwnDetachedBatch(t *testing.T) {
	first := startFixture(t)
	second := first.withGroup("others", true, Earliest)
	first.write(first.newWrite(ident.Normal, newMessages("", "a", "b"), newMessages("", "c", "d")))
	first.reject(inLog, first.requireFetch("a", "b", "c", "d")[:2]...)
	second.reject(inLog, second.requireFetch("a", "b", "c", "d")[2:]...)
	first.redrive()
	second.redrive()
	first.requireFetch("a", "b")
	second.requireFetch("c", "d")
}

func TestScanUnsettledOrdersDetachedBatchesOfOneEntry(t *testing.T) {
	f := startFixture(t)
	f.publish("", "a", "b", "c")
	deliveries := f.requireFetch("a", "b", "c")
	f.reject(inLog, deliveries...)
	f.redrive(deliveries[2])
	f.redrive(deliveries[0])
	f.requireFetch("c", "a")
	require.Equal(t, []string{"a", "c"}, f.listUnsettled(1))
}

func TestGetGroupStatsCountsDueRetriesInLogAsReady(t *testing.T) {
	f := startFixture(t)
	f.publish("", "a", "b", "c")
	f.fail(inLog, RetryDecision{Delay: time.Second}, f.requireFetch("a", "b", "c")...)
	require.Equal(t, groupCounts{retrying: 3}, f.getCounts())
	f.advanceClock(2 * time.Second)
	require.Equal(t, groupCounts{ready: 3}, f.getCounts())
}

func TestRedriveIgnoresIndexBeyondEntryOfRange(t *testing.T) {
	f := startFixture(t)
	for _, payload := range []string{"a", "b", "c"} {
		f.publish("", payload)
	}
	deliveries := f.requireFetch("a", "b", "c")
	f.reject(inLog, deliveries...)
	deliveries[1].ID.Index = 5
	require.Zero(t, f.redrive(deliveries[1]))
}

func TestDropOldestCountsDeadBatchOnce(t *testing.T) {
	f := startFixture(t)
	f.publish("", "a", "b", "c")
	f.reject(inLog, f.requireFetch("a", "b", "c")...)
	f.partition.Limits.DropOldest = true
	f.partition.Limits.MaxMessages = 1
	f.publish("", "new")
	require.EqualValues(t, 3, f.getPartitionStats().GetDropped())
}
