package report

import (
	"fmt"

	"github.com/leatmq/leat/bench/internal/scenario"
	"github.com/leatmq/leat/bench/internal/suite"
)

// FormatTargets returns a table that evaluates the targets of the workloads that have results.
func FormatTargets(workloads []suite.Workload, results suite.Results) string {
	var rows [][]string
	for _, workload := range workloads {
		result, ok := results[workload.Name]
		if !ok {
			continue
		}
		for _, row := range workload.Rows {
			for _, target := range row.Targets {
				rows = append(rows, []string{
					formatCode(workload.Name), row.Title,
					formatTarget(target, row.Metric), evaluateTarget(target, row.Metric, result),
				})
			}
		}
	}
	return formatMarkdown([]string{"name", "workload", "target", "result"}, rows)
}

func formatTarget(target suite.Target, metric scenario.Metric) string {
	switch {
	case target.Peer == "":
		return "≤ " + metric.FormatValue(target.Max)
	case target.Min > 0:
		return fmt.Sprintf("≥ %gx %s", target.Min, target.Peer)
	}
	return fmt.Sprintf("≤ %gx %s", target.Max, target.Peer)
}

func evaluateTarget(target suite.Target, metric scenario.Metric, result suite.Result) string {
	leat := result.FindBest(suite.Leat, metric)
	value, ok := leat.ComputeMedian(metric)
	prefix := ""
	if target.Peer != "" {
		value, ok = computeRatio(leat, result.FindBest(target.Peer, metric), metric)
		prefix = formatRatio(value) + ", "
	}
	switch {
	case !ok:
		return "not measured"
	case value < target.Min || target.Max > 0 && value > target.Max:
		return prefix + "**missed**"
	case leat.ReachedTimeLimit() && !metric.IsRate():
		// The memory or latency of an incomplete run does not bound that of a complete one.
		return prefix + "**inconclusive**"
	}
	return prefix + "met"
}
