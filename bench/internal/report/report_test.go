package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/leatmq/leat/bench/internal/scenario"
	"github.com/leatmq/leat/bench/internal/suite"
)

// newCandidateResult returns one complete run for each of values.
func newCandidateResult(peer, setting string, metric scenario.Metric, values ...float64) *suite.CandidateResult {
	result := &suite.CandidateResult{Peer: peer, Setting: setting, PlannedCount: 10}
	for _, value := range values {
		result.Runs = append(result.Runs, scenario.Metrics{
			metric: value, scenario.DeliveredCount: 10, scenario.BrokerCPU: 2, scenario.RedisCPU: 0.5,
		})
	}
	return result
}

// newPeerResults returns results in which leat's latency run reached its time limit.
func newPeerResults() suite.Results {
	incomplete := newCandidateResult(suite.Leat, "", scenario.LatencyP99, 1.8)
	incomplete.PlannedCount++
	return suite.Results{
		"batch": {Candidates: []*suite.CandidateResult{
			newCandidateResult(suite.Leat, "", scenario.Throughput, 9e6, 5e5, 1),
			newCandidateResult(suite.JetStream, "slow", scenario.Throughput, 1e5),
			newCandidateResult(suite.JetStream, "fast", scenario.Throughput, 2e5),
		}},
		"latency": {Candidates: []*suite.CandidateResult{
			incomplete,
			newCandidateResult(suite.JetStream, "slow", scenario.LatencyP99, 3),
			newCandidateResult(suite.JetStream, "fast", scenario.LatencyP99, 1),
		}},
	}
}

func TestFormatTableComparesMedianWithBestSettingOfPeer(t *testing.T) {
	table := FormatTable(suite.ListTables()[0], newPeerResults())
	assert.Contains(t, table, "| 500k/s | JetStream (fast): 200k/s | 2.5x |")
	assert.Contains(t, table, "| 1.8 ms † | JetStream (fast): 1 ms | 1.8x |")
}

func TestFormatTargetsEvaluatesEachTarget(t *testing.T) {
	table := FormatTargets(suite.ListTables()[0].Workloads, newPeerResults())
	for _, expected := range []string{
		"| ≥ 2x JetStream | 2.5x, met |",
		"| ≥ 3x JetStream | 2.5x, **missed** |",
		"| ≥ 1.4x go-redis | not measured |",
		"| ≤ 2x JetStream | 1.8x, **inconclusive** |",
		"| ≤ 1.5x JetStream | 1.8x, **missed** |",
	} {
		assert.Contains(t, table, expected)
	}
}

func TestFormatBaselineComparisonShowsRatioOfMediansAndRange(t *testing.T) {
	leat := newCandidateResult(suite.Leat, "", scenario.Throughput, 300, 100, 200)
	baseline := newCandidateResult(suite.Baseline, "", scenario.Throughput, 100, 200, 100)
	for round := range leat.Runs {
		leat.Runs[round][scenario.LuaTime] = 40
		baseline.Runs[round][scenario.LuaTime] = 100
	}
	results := suite.Results{"serial": {Candidates: []*suite.CandidateResult{leat, baseline}}}
	table := FormatBaselineComparison(suite.ListTables()[0].Workloads, results)
	assert.Contains(t, table, "| 200/s | 100/s | 2x | 0.5x to 3x | higher |")
	assert.Contains(t, table, "| Redis time in Lua per delivery | 40 µs | 100 µs | 0.4x | 0.4x to 0.4x | lower |")
	assert.NotContains(t, table, "Lua calls")
	assert.NotContains(t, table, "`batch`")
}

func TestFormatProjectionRoundsUpAtMaxCoreUtilization(t *testing.T) {
	// At 10M/s, 2 µs and 0.5 µs per message saturate 20 and 5 cores.
	assert.Contains(t, formatProjection(newPeerResults()), "| 34 + 9 |")
}

func TestRenderChartReturnsWellFormedXML(t *testing.T) {
	assert.NoError(t, xml.Unmarshal([]byte(renderChart(newPeerResults())), new(struct{})))
}

func TestWriteDocsMatchesCommittedDocs(t *testing.T) {
	const docsDirectory = "../../../docs"
	results, err := suite.LoadResults("../../results")
	require.NoError(t, err)
	outputDirectory := t.TempDir()
	require.NoError(t, os.CopyFS(outputDirectory, os.DirFS(docsDirectory)))
	require.NoError(t, WriteDocs(outputDirectory, results))
	for _, name := range []string{"benchmarks.md", "sizing.md", "throughput.svg"} {
		expected, err := os.ReadFile(filepath.Join(outputDirectory, name))
		require.NoError(t, err)
		actual, err := os.ReadFile(filepath.Join(docsDirectory, name))
		require.NoError(t, err)
		assert.Equal(t, string(expected), string(actual), "docs/%s is out of date: run make bench-docs", name)
	}
}
