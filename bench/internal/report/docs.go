package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/leatmq/leat/bench/internal/suite"
)

// WriteDocs regenerates the chart and the marked sections of the pages in docsDirectory.
func WriteDocs(docsDirectory string, results suite.Results) error {
	benchmarkSections := map[string]string{"machine": formatMachines(results)}
	for _, table := range suite.ListTables() {
		benchmarkSections[table.Name] = FormatTable(table, results)
	}
	sizingSections := map[string]string{"costs": formatCosts(results), "projection": formatProjection(results)}
	return errors.Join(
		replaceSections(filepath.Join(docsDirectory, "benchmarks.md"), benchmarkSections),
		replaceSections(filepath.Join(docsDirectory, "sizing.md"), sizingSections),
		os.WriteFile(filepath.Join(docsDirectory, "throughput.svg"), []byte(renderChart(results)), 0o600),
	)
}

// replaceSections replaces the text between the begin and end markers of each section in the file at path.
func replaceSections(path string, sections map[string]string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page := string(content)
	for name, section := range sections {
		beginMarker := "<!-- begin " + name + " -->\n"
		endMarker := "<!-- end " + name + " -->"
		before, rest, _ := strings.Cut(page, beginMarker)
		_, after, found := strings.Cut(rest, endMarker)
		if !found {
			return fmt.Errorf("%s must have the lines %q and %q", path, strings.TrimSpace(beginMarker), endMarker)
		}
		page = before + beginMarker + cmp.Or(section, "Not measured.\n") + endMarker + after
	}
	return os.WriteFile(path, []byte(page), 0o600)
}

// formatMachines describes the machine of the results. If there are several, it lists the workloads of each.
func formatMachines(results suite.Results) string {
	workloadsByMachine := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(results)) {
		machine := results[name].Machine
		workloadsByMachine[machine] = append(workloadsByMachine[machine], formatCode(name))
	}
	var text strings.Builder
	for _, machine := range slices.Sorted(maps.Keys(workloadsByMachine)) {
		if len(workloadsByMachine) > 1 {
			text.WriteString("- " + strings.Join(workloadsByMachine[machine], ", ") + ": ")
		}
		text.WriteString(machine + ".\n")
	}
	return text.String()
}
