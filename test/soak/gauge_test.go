//go:build linux && long

package soak

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/leatmq/leat/internal/testutil/brokertest"
	"github.com/leatmq/leat/internal/testutil/redistest"
)

// gauge measures a resource whose usage must not grow.
type gauge struct {
	name string
	// tolerance is the absolute variation that concurrent activity can cause.
	tolerance float64
	readValue func(context.Context) (float64, error)
}

func listGauges(broker *brokertest.Process, redis *redistest.Redis) []gauge {
	const mib = 1 << 20
	return []gauge{
		{"goroutines", 10, newMetricReader(broker, "go_goroutines", 1)},
		{"resident MiB", 8, newMetricReader(broker, "process_resident_memory_bytes", mib)},
		{"open files", 5, newMetricReader(broker, "process_open_fds", 1)},
		{"Redis keys", 20, func(ctx context.Context) (float64, error) {
			keys, err := redis.Client().DBSize(ctx).Result()
			return float64(keys), err
		}},
	}
}

// newMetricReader returns a function that reads the unlabeled metric name, divided by unit.
func newMetricReader(broker *brokertest.Process, name string, unit float64) func(context.Context) (float64, error) {
	return func(ctx context.Context) (float64, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+broker.HTTPAddr+"/metrics", nil)
		if err != nil {
			return 0, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return 0, err
		}
		for line := range strings.SplitSeq(string(body), "\n") {
			if text, ok := strings.CutPrefix(line, name+" "); ok {
				value, err := strconv.ParseFloat(text, 64)
				return value / unit, err
			}
		}
		return 0, fmt.Errorf("/metrics has no metric %s", name)
	}
}
