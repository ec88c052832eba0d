// Package report formats results as Markdown tables and an SVG chart. It imports suite and scenario.
package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/leatmq/leat/bench/internal/scenario"
	"github.com/leatmq/leat/bench/internal/suite"
)

// cellLineBreak separates the lines of one table cell.
const cellLineBreak = "<br>"

// FormatTable returns the rows of table that have results, or "" if there are none.
func FormatTable(table suite.Table, results suite.Results) string {
	if table.SlowPath {
		return formatSlowPathTable(table, results)
	}
	var rows [][]string
	for _, workload := range table.Workloads {
		result, ok := results[workload.Name]
		if !ok {
			continue
		}
		for _, row := range workload.Rows {
			rows = append(rows, formatPeerRow(workload.Name, row, result))
		}
	}
	return formatMarkdown([]string{"name", "workload", "leat", "compared with", "leat ÷ other"}, rows)
}

func formatPeerRow(workloadName string, row suite.Row, result suite.Result) []string {
	leat := result.FindBest(suite.Leat, row.Metric)
	var peerValues, ratios []string
	for _, peer := range result.ListPeers() {
		best := result.FindBest(peer, row.Metric)
		if best == nil || peer == suite.Leat {
			continue
		}
		label := peer
		if best.Setting != "" {
			label += " (" + best.Setting + ")"
		}
		peerValues = append(peerValues, label+": "+formatMedian(best, row.Metric))
		// FsyncTime is a property of the disk, so its ratio compares nothing.
		if ratio, ok := computeRatio(leat, best, row.Metric); ok && row.Metric != scenario.FsyncTime {
			ratios = append(ratios, formatRatio(ratio))
		}
	}
	return []string{
		formatCode(workloadName), row.Title, formatMedian(leat, row.Metric),
		strings.Join(peerValues, cellLineBreak), strings.Join(ratios, cellLineBreak),
	}
}

// formatMedian formats the candidate's median, with a dagger if a run reached its time limit.
func formatMedian(candidate *suite.CandidateResult, metric scenario.Metric) string {
	median, ok := candidate.ComputeMedian(metric)
	switch {
	case !ok:
		return ""
	case candidate.ReachedTimeLimit() && metric != scenario.FsyncTime:
		return metric.FormatValue(median) + " †"
	}
	return metric.FormatValue(median)
}

// computeRatio divides the medians. ok is false if either is missing, or the denominator is 0.
func computeRatio(numerator, denominator *suite.CandidateResult, metric scenario.Metric) (ratio float64, ok bool) {
	numeratorMedian, ok := numerator.ComputeMedian(metric)
	denominatorMedian, _ := denominator.ComputeMedian(metric)
	return numeratorMedian / denominatorMedian, ok && denominatorMedian != 0
}

func formatRatio(ratio float64) string { return scenario.FormatNumber(ratio) + "x" }

func formatCode(text string) string { return "`" + text + "`" }

// formatSlowPathTable puts each workload and its large variant in one row.
func formatSlowPathTable(table suite.Table, results suite.Results) string {
	var rows [][]string
	for _, workload := range table.Workloads {
		small, large := results[workload.Name], results[workload.Name+suite.LargeSuffix]
		if strings.HasSuffix(workload.Name, suite.LargeSuffix) || len(small.Candidates)+len(large.Candidates) == 0 {
			continue
		}
		messageCount := scenario.FormatNumber(float64(workload.Spec.MessageCount))
		for _, row := range slices.Concat(workload.Rows, listOperationRows(small, large)) {
			rows = append(rows, slices.Concat(
				[]string{formatCode(workload.Name), row.Title, messageCount},
				formatSpeedupCells(small, row.Metric),
				formatSpeedupCells(large, row.Metric),
			))
		}
	}
	return formatMarkdown([]string{
		"name", "input", "messages", "leat", "JetStream", "speedup", "×10: leat", "JetStream", "speedup",
	}, rows)
}

// listOperationRows returns a row for each operation that any of results has measured, sorted by name.
func listOperationRows(results ...suite.Result) (rows []suite.Row) {
	names := map[string]bool{}
	for _, result := range results {
		for _, candidate := range result.Candidates {
			for metric := range candidate.Runs[0] {
				if name, ok := metric.OperationName(); ok {
					names[name] = true
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		rows = append(rows, suite.Row{Title: formatCode(name), Metric: scenario.NewOperationMetric(name)})
	}
	return rows
}

// formatSpeedupCells returns leat's median, JetStream's median, and leat's speedup over JetStream.
func formatSpeedupCells(result suite.Result, metric scenario.Metric) []string {
	leat := result.FindBest(suite.Leat, metric)
	jetStream := result.FindBest(suite.JetStream, metric)
	speedup := ""
	if leat != nil && jetStream != nil {
		speedup = formatRatio(leat.ComputeSpeedup(jetStream, metric))
	}
	return []string{formatMedian(leat, metric), formatMedian(jetStream, metric), speedup}
}

// formatMarkdown returns a Markdown table, or "" if rows is empty.
func formatMarkdown(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	for _, cells := range append([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows...) {
		text.WriteString("| " + strings.Join(cells, " | ") + " |\n")
	}
	return text.String()
}
