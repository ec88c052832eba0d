package report

import (
	"fmt"
	"math"

	"github.com/leatmq/leat/bench/internal/scenario"
	"github.com/leatmq/leat/bench/internal/suite"
)

// maxCoreUtilization is the fraction of each core that the projection uses.
const maxCoreUtilization = 0.6

var sizingWorkloads = []titledWorkload{
	{"batch", "batches of 100"},
	{"client-single", "single messages through the Go client"},
	{"single", "single messages through the generated stub"},
	{"keys", "batches, ordered by key"},
	{"dedup", "batches, an idempotency key on each message"},
	{"delayed", "batches, each message with its own delay"},
	{"plain", "batches, plain layout"},
}

// formatSizingTable has a row for each of sizingWorkloads that was measured. The arguments of formatCells
// are microseconds of CPU time per message.
func formatSizingTable(
	results suite.Results, header []string, formatCells func(brokerCost, redisCost float64) []string,
) string {
	var rows [][]string
	for _, workload := range sizingWorkloads {
		leat := results[workload.name].FindBest(suite.Leat, scenario.Throughput)
		brokerCost, _ := leat.ComputeMedian(scenario.BrokerCPU)
		if redisCost, ok := leat.ComputeMedian(scenario.RedisCPU); ok {
			rows = append(rows, append([]string{workload.title}, formatCells(brokerCost, redisCost)...))
		}
	}
	return formatMarkdown(append([]string{"traffic"}, header...), rows)
}

func formatCosts(results suite.Results) string {
	return formatSizingTable(results, []string{"broker", "Redis"}, func(brokerCost, redisCost float64) []string {
		return []string{scenario.BrokerCPU.FormatValue(brokerCost), scenario.RedisCPU.FormatValue(redisCost)}
	})
}

func formatProjection(results suite.Results) string {
	rates := []float64{1e4, 1e5, 1e6, 1e7}
	var header []string
	for _, rate := range rates {
		header = append(header, scenario.Throughput.FormatValue(rate))
	}
	return formatSizingTable(results, header, func(brokerCost, redisCost float64) (cells []string) {
		for _, rate := range rates {
			cells = append(cells, fmt.Sprintf("%.0f + %.0f", countCores(rate, brokerCost), countCores(rate, redisCost)))
		}
		return cells
	})
}

func countCores(messagesPerSecond, microsecondsPerMessage float64) float64 {
	return math.Ceil(messagesPerSecond * microsecondsPerMessage / 1e6 / maxCoreUtilization)
}
