package report

import (
	"slices"

	"github.com/leatmq/leat/bench/internal/scenario"
	"github.com/leatmq/leat/bench/internal/suite"
)

// costRows are compared for every workload that measures them.
var costRows = []suite.Row{
	{Title: "Redis time in Lua per delivery", Metric: scenario.LuaTime},
	{Title: "Lua calls per delivery", Metric: scenario.LuaCalls},
	{Title: "Redis CPU per delivery", Metric: scenario.RedisCPU},
	{Title: "broker CPU per delivery", Metric: scenario.BrokerCPU},
}

// FormatBaselineComparison returns a table that compares suite.Leat with suite.Baseline on the workloads
// that have results.
func FormatBaselineComparison(workloads []suite.Workload, results suite.Results) string {
	var rows [][]string
	for _, workload := range workloads {
		result := results[workload.Name]
		for _, row := range slices.Concat(workload.Rows, costRows, listOperationRows(result)) {
			leat := result.FindBest(suite.Leat, row.Metric)
			baseline := result.FindBest(suite.Baseline, row.Metric)
			if leat == nil && baseline == nil {
				continue
			}
			var ratioText, rangeText string
			if ratio, ok := computeRatio(leat, baseline, row.Metric); ok {
				ratioText = formatRatio(ratio)
				rangeText = formatRatioRange(leat, baseline, row.Metric)
			}
			betterDirection := "lower"
			if row.Metric.IsRate() {
				betterDirection = "higher"
			}
			rows = append(rows, []string{
				formatCode(workload.Name), row.Title,
				formatMedian(leat, row.Metric), formatMedian(baseline, row.Metric),
				ratioText, rangeText, betterDirection,
			})
		}
	}
	return formatMarkdown([]string{
		"name", "metric", "leat", "baseline", "leat ÷ baseline", "range over rounds", "better if",
	}, rows)
}

// formatRatioRange returns the minimum and maximum ratio between the two runs of one round, or "" if
// there are fewer than two rounds.
func formatRatioRange(leat, baseline *suite.CandidateResult, metric scenario.Metric) string {
	var ratios []float64
	for round := range min(len(leat.Runs), len(baseline.Runs)) {
		if denominator := baseline.Runs[round][metric]; denominator != 0 {
			ratios = append(ratios, leat.Runs[round][metric]/denominator)
		}
	}
	if len(ratios) < 2 {
		return ""
	}
	return formatRatio(slices.Min(ratios)) + " to " + formatRatio(slices.Max(ratios))
}
