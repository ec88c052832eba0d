//go:build linux && long

package soak

import (
	"context"
	"flag"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

var duration = flag.Duration("duration", 20*time.Minute, "duration of the soak test")

const (
	samplesPerQuarter = 30
	// maxGrowthFactor limits the growth of a gauge from the second quarter of the run to the last, in
	// addition to its tolerance. The first quarter is the warm-up.
	maxGrowthFactor = 1.1
)

func TestSoakLeaksNoResources(t *testing.T) {
	redis := redistest.Start(t, redistest.Options{})
	args := []string{"--redis", redis.URL(), "--drain-timeout", "1s"}
	c := &churn{
		t:               t,
		measuredBroker:  brokertest.StartProcess(t, args...),
		restartedBroker: brokertest.StartProcess(t, args...),
	}

	workload, err := load.Start(t.Context(), load.Config{
		Addrs: []string{c.measuredBroker.Addr, c.restartedBroker.Addr}, Mixed: true, Rate: 200, BatchSize: 20,
	})
	require.NoError(t, err)
	defer workload.Stop()
	workload.BeginFault(historycheck.Disruption) // never ended, because the restarts last for the whole run

	var goroutines sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	stopChurn := func() {
		cancel()
		goroutines.Wait()
	}
	defer stopChurn()
	goroutines.Go(func() { runPeriodically(ctx, 200*time.Millisecond, c.openAndDropStreams) })
	goroutines.Go(func() { runPeriodically(ctx, 500*time.Millisecond, c.createAndDeleteTopic) })
	goroutines.Go(func() { runPeriodically(ctx, 10*time.Second, c.restartBroker) })

	gauges := listGauges(c.measuredBroker, redis)
	samples := make([][]float64, len(gauges))
	ticks := time.Tick(*duration / (4 * samplesPerQuarter))
	for range 4 * samplesPerQuarter {
		<-ticks
		for i, g := range gauges {
			value, err := g.readValue(ctx)
			require.NoError(t, err, g.name)
			samples[i] = append(samples[i], value)
		}
	}
	stopChurn()

	t.Logf("%d streams, %d topics, %d restarts", c.streamCount.Load(), c.topicCount.Load(), c.restartCount.Load())
	for i, g := range gauges {
		var medians []float64
		for quarter := range slices.Chunk(samples[i], samplesPerQuarter) {
			medians = append(medians, slices.Sorted(slices.Values(quarter))[samplesPerQuarter/2])
		}
		t.Logf("%s, median of each quarter: %.1f", g.name, medians)
		assert.LessOrEqual(t, medians[3], medians[1]*maxGrowthFactor+g.tolerance, g.name)
	}
	report, err := workload.Finish(t.Context())
	require.NoError(t, err)
	t.Log(report)
	require.NoError(t, report.Err())
}

// runPeriodically calls action every interval until ctx is done. iteration starts at 0.
func runPeriodically(ctx context.Context, interval time.Duration, action func(iteration int)) {
	ticks := time.Tick(interval)
	for iteration := 0; ; iteration++ {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			action(iteration)
		}
	}
}
