// Package suite defines the workloads as data, runs them and stores their results. It imports scenario,
// driver, environment, load and leat's generated API.
package suite

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/leatmq/leat/bench/internal/driver"
	"github.com/leatmq/leat/bench/internal/load"
	"github.com/leatmq/leat/bench/internal/scenario"
)

// Table is one table of the report.
type Table struct {
	Name      string // the name in the docs' begin and end markers
	SlowPath  bool   // the table is selected by -slow
	Workloads []Workload
}

// Workload is one scenario and spec, measured on several candidates.
type Workload struct {
	Name       string
	Scenario   scenario.Scenario
	Spec       load.Spec
	Candidates []Candidate
	Rows       []Row // the metric of the first row selects each peer's best setting
	SingleRun  bool  // too long to repeat by default
}

// Candidate is one system with one setting.
type Candidate struct {
	Peer, Setting string
	Open          driver.OpenFunc
	AdjustSpec    func(*load.Spec) // may be nil
}

// Row is one row of a table: a metric for every peer, and leat's targets for it.
type Row struct {
	Title   string
	Metric  scenario.Metric
	Targets []Target
}

// Target bounds leat's value as a multiple of Peer's best value or, if Peer is empty, absolutely.
type Target struct {
	Peer     string
	Min, Max float64 // exactly one is set
}

// ListTables returns every table.
func ListTables() []Table { return append(listMainTables(), listSlowPathTables()...) }

// SelectWorkloads returns the workloads whose names match pattern, among the tables whose SlowPath
// equals slowPath.
func SelectWorkloads(pattern *regexp.Regexp, slowPath bool) ([]Workload, error) {
	var selected []Workload
	var names []string
	for _, table := range ListTables() {
		if table.SlowPath != slowPath {
			continue
		}
		for _, workload := range table.Workloads {
			names = append(names, workload.Name)
			if pattern.MatchString(workload.Name) {
				selected = append(selected, workload)
			}
		}
	}
	if selected == nil {
		return nil, fmt.Errorf("-only must match one of %s, got %q", strings.Join(names, ", "), pattern)
	}
	return selected, nil
}

func (c Candidate) formatName() string { return strings.TrimSpace(c.Peer + " " + c.Setting) }

func (c Candidate) withPeer(peer string) Candidate {
	c.Peer = peer
	return c
}

func (c Candidate) withSpec(adjustSpec func(*load.Spec)) Candidate {
	c.AdjustSpec = adjustSpec
	return c
}

func newRow(title string, metric scenario.Metric, targets ...Target) Row {
	return Row{Title: title, Metric: metric, Targets: targets}
}

func minRatio(ratio float64, peer string) Target { return Target{Peer: peer, Min: ratio} }
func maxRatio(ratio float64, peer string) Target { return Target{Peer: peer, Max: ratio} }
func maxValue(limit float64) Target              { return Target{Max: limit} }
