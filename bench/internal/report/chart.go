package report

import (
	"fmt"
	"html"
	"strings"

	"github.com/leatmq/leat/bench/internal/scenario"
	"github.com/leatmq/leat/bench/internal/suite"
)

type titledWorkload struct{ name, title string }

var chartWorkloads = []titledWorkload{
	{"batch", "Batches of 100"},
	{"durable", "Batches of 100, every write synced to disk"},
	{"client-async", "Go client, asynchronous single messages"},
	{"client-single", "Go client, 256 synchronous publishers"},
	{"single", "Generated gRPC stub, 256 synchronous publishers"},
}

// The chart's dimensions, in pixels.
const (
	chartWidth  = 720
	barLeft     = 110
	maxBarWidth = 530
	lineHeight  = 22
)

const (
	chartTitle = "Messages per second: published, delivered and acknowledged"
	leatColor  = "#0b7285"
	peerColor  = "#adb5bd"
	// svgFormat takes the width, the height, the title and the body.
	svgFormat = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" ` +
		`role="img" font-family="system-ui, sans-serif" font-size="13" fill="#212529">
<title>%[3]s</title>
<rect width="%[1]d" height="%[2]d" rx="6" fill="#fff"/>
<text x="16" y="30" font-size="16" font-weight="600">%[3]s</text>
%[4]s</svg>
`
)

// renderChart returns an SVG bar chart of each peer's best throughput, on one scale.
func renderChart(results suite.Results) string {
	type bar struct {
		heading    string // set on the first bar of a workload
		peer       string
		throughput float64
	}
	var bars []bar
	var maxThroughput float64
	for _, workload := range chartWorkloads {
		result := results[workload.name]
		heading := workload.title
		for _, peer := range result.ListPeers() {
			throughput, _ := result.FindBest(peer, scenario.Throughput).ComputeMedian(scenario.Throughput)
			bars = append(bars, bar{heading, peer, throughput})
			maxThroughput = max(maxThroughput, throughput)
			heading = ""
		}
	}

	var body strings.Builder
	y := 30
	for _, bar := range bars {
		if bar.heading != "" {
			y += lineHeight + 10
			fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="600">%s</text>`+"\n", y, bar.heading)
		}
		y += lineHeight
		width := maxBarWidth * bar.throughput / maxThroughput
		color := peerColor
		if bar.peer == suite.Leat {
			color = leatColor
		}
		fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barLeft-8, y, html.EscapeString(bar.peer))
		fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, barLeft, y-13, width, color)
		fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n",
			barLeft+width+6, y, scenario.FormatNumber(bar.throughput))
	}
	return fmt.Sprintf(svgFormat, chartWidth, y+lineHeight, chartTitle, body.String())
}
