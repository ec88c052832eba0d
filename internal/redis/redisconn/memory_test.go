package redisconn

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/testutil/redistest"
	"github.com/leatmq/leat/internal/testutil/wait"
)

func TestCheckMemoryAndReserveCopyMemoryStopAtTheirThresholds(t *testing.T) {
	t.Parallel()
	const maxBytes, payloadBytes = 16 << 20, 256 << 10
	hiddenFieldsByName := map[string][]string{"INFO": nil, "CONFIG GET": {"maxmemory", "maxmemory_policy"}}
	for name, hiddenFields := range hiddenFieldsByName {
		t.Run(name, func(t *testing.T) {
			r := redistest.Start(t, redistest.Options{Args: []string{"--maxmemory", strconv.Itoa(maxBytes)}})
			conn := connect(t, redistest.StartProxy(t, r.Nodes()[0], hiddenFields...).URL(), defaultOptions)
			push := testLibrary.NewFunction("push", 0)
			pushPayload := func() error {
				_, err := conn.Call(t.Context(), push, []string{"k"}, strings.Repeat("x", payloadBytes))
				return err
			}
			getUsedPercent := func() int {
				return int(newNodeInfo(getNodeInfo(t, r.Nodes()[0], "memory"), time.Now()).usedBytes * 100 / maxBytes)
			}
			for range 200 {
				require.NoError(t, conn.CheckMemory("k", payloadBytes), "an unused reservation expires")
			}
			for conn.CheckMemory("k", payloadBytes) == nil {
				require.NoError(t, pushPayload())
			}
			require.InDelta(t, 70, getUsedPercent(), 10)
			for conn.ReserveCopyMemory("k", payloadBytes) {
				require.NoError(t, pushPayload())
			}
			require.InDelta(t, 83, getUsedPercent(), 7)

			err := pushPayload()
			for err == nil {
				err = pushPayload()
			}
			require.ErrorIs(t, err, apierror.RedisFull)
			require.ErrorIs(t, conn.CheckMemory("k", 2*maxBytes), apierror.RedisFull)
			wait.UntilEqual(t, true, func() bool { return conn.UnderMemoryPressure("k") })
			require.NoError(t, r.Client().FlushAll(t.Context()).Err())
			wait.Until(t, "memory is available", func() bool { return conn.CheckMemory("k", payloadBytes) == nil })
		})
	}
}

func TestReserveCopyMemorySucceedsWithoutLimit(t *testing.T) {
	t.Parallel()
	conn := connect(t, redistest.Start(t, redistest.Options{}).URL(), defaultOptions)
	require.True(t, conn.ReserveCopyMemory("k", 1<<30))
}
