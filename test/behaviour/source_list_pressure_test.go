package behaviour

import (
	"bytes"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
	"github.com/leatmq/leat/server"
)

// newListInTopicSlot returns a list that can become the source_list of an existing topic on a Cluster.
func (tp *topic) newListInTopicSlot() sourceList {
	list := tp.newSourceList(pushRight)
	list.key += regexp.MustCompile(`\{.*?\}`).FindString(tp.cluster.listKeys(tp.t, "*:"+tp.name+"|state")[0])
	return list
}

func TestSourceListThatFillsRedisIsDrained(t *testing.T) {
	t.Parallel()
	const itemCount, itemSize = 200, 100 * kib
	for _, usedPercent := range []int{85, 105} {
		t.Run(fmt.Sprint(usedPercent, "% of maxmemory"), func(t *testing.T) {
			tp := startClusterWithOwnRedis(t).newTopicHandle(t).configure(packed.newConfig())
			g := tp.createGroup()
			list := tp.newListInTopicSlot()
			items := mapSlice(newIncompressibleMessages(itemCount, itemSize),
				func(m *pb.Message) string { return string(m.GetData()) })
			for _, item := range items {
				list.push(item)
			}
			node := tp.cluster.redis.PrimaryOf(list.key).Client()
			maxMemory := readMemoryInfo(t, node, "used_memory") * 100 / usedPercent
			require.NoError(t, node.ConfigSet(t.Context(), "maxmemory", strconv.Itoa(maxMemory)).Err())
			tp.waitForConfigPropagation()
			tp.configure(list.newTopicConfig())

			for i, item := range items {
				isEqual := item == getPayload(g.consume(1)[0]) // Equal would print both payloads.
				require.True(t, isEqual, "delivery %d is not item %d of the list", i, i)
			}
			require.Zero(t, list.getLength())
		})
	}
}

// lineCounter counts the log records that contain substring.
type lineCounter struct {
	substring string
	count     atomic.Int64
}

func (c *lineCounter) Write(record []byte) (int, error) {
	if bytes.Contains(record, []byte(c.substring)) {
		c.count.Add(1)
	}
	return len(record), nil
}

func TestSourceListLogsBlockedTransferOncePerBroker(t *testing.T) {
	t.Parallel()
	warnings := &lineCounter{substring: newUniqueName("topic")}
	logger := slog.New(slog.NewTextHandler(warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	redis := redistest.Start(t, redistest.Options{Topology: getTopology()})
	cluster := startCluster(t, redis, func(c *server.Config) { c.Logger = logger })
	tp := &topic{t: t, cluster: cluster, name: warnings.substring}
	tp.configure(packed.newConfig(), withMaxMessages(1)).createGroup()
	tp.publish(newMessage("fills the topic"))
	list := tp.newListInTopicSlot()
	list.push("blocked")
	cluster.exceedMaxMemory(t) // The error then contains the memory usage, which changes between attempts.
	tp.waitForConfigPropagation()
	tp.configure(list.newTopicConfig())

	wait.Until(t, "a warning is logged", func() bool { return warnings.count.Load() > 0 })
	tp.waitForDuration(3 * time.Second) // The subject is the rate of warnings.
	require.LessOrEqual(t, warnings.count.Load(), int64(len(cluster.brokers)))
	require.EqualValues(t, 1, list.getLength())
}
