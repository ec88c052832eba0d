//go:build unix

package faults

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/internal/testutil/historycheck"
	"github.com/leatmq/leat/internal/testutil/historycheck/load"
)

// recoveryTimeout bounds each wait for progress. An idle machine needs a few seconds.
const recoveryTimeout = 3 * time.Minute

func startLoad(t *testing.T, config load.Config) *load.Load {
	t.Helper()
	workload, err := load.Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(workload.Stop)
	return workload
}

// waitForMessages waits until count more messages have been confirmed and count more acknowledged.
func waitForMessages(t *testing.T, workload *load.Load, count int64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), recoveryTimeout)
	defer cancel()
	require.NoError(t, workload.WaitForMessages(ctx, count))
}

// finishLoad fails the test unless the topic drains within recoveryTimeout, and returns the report.
func finishLoad(t *testing.T, workload *load.Load) *historycheck.Report {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), recoveryTimeout)
	defer cancel()
	report, err := workload.Finish(ctx)
	t.Log("failed calls:", workload.GetErrorCounts())
	require.NoError(t, err)
	t.Log(report)
	return report
}
