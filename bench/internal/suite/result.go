package suite

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/leatmq/leat/bench/internal/scenario"
)

// Result holds all measurements of one workload.
type Result struct {
	Machine    string             `json:"machine"`
	Candidates []*CandidateResult `json:"candidates"`
}

// CandidateResult holds the runs of one candidate.
type CandidateResult struct {
	Peer         string             `json:"peer"`
	Setting      string             `json:"setting,omitempty"`
	PlannedCount int                `json:"planned"` // Spec.MessageCount
	Runs         []scenario.Metrics `json:"runs"`
}

// Results maps workload names to results.
type Results map[string]Result

// ComputeMedian returns the median of metric over the runs. ok is false if c is nil or no run has metric.
func (c *CandidateResult) ComputeMedian(metric scenario.Metric) (median float64, ok bool) {
	if c == nil {
		return 0, false
	}
	var values []float64
	for _, run := range c.Runs {
		if value, ok := run[metric]; ok {
			values = append(values, value)
		}
	}
	if len(values) == 0 {
		return 0, false
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2, true
}

// ReachedTimeLimit reports whether any run ended before PlannedCount messages were delivered.
func (c *CandidateResult) ReachedTimeLimit() bool {
	return slices.ContainsFunc(c.Runs, func(run scenario.Metrics) bool {
		count, ok := run[scenario.DeliveredCount]
		return ok && int(count) < c.PlannedCount
	})
}

// ComputeSpeedup returns the factor by which the median of c is better than that of other.
func (c *CandidateResult) ComputeSpeedup(other *CandidateResult, metric scenario.Metric) float64 {
	median, _ := c.ComputeMedian(metric)
	otherMedian, _ := other.ComputeMedian(metric)
	if metric.IsRate() {
		return median / otherMedian
	}
	return otherMedian / median
}

// FindBest returns the setting of peer that has the best median of metric, or nil if none has metric.
func (r Result) FindBest(peer string, metric scenario.Metric) (best *CandidateResult) {
	for _, candidate := range r.Candidates {
		if _, ok := candidate.ComputeMedian(metric); !ok || candidate.Peer != peer {
			continue
		}
		if best == nil || candidate.ComputeSpeedup(best, metric) > 1 {
			best = candidate
		}
	}
	return best
}

// ListPeers returns the distinct peers, in the order of the candidates.
func (r Result) ListPeers() (peers []string) {
	for _, candidate := range r.Candidates {
		if !slices.Contains(peers, candidate.Peer) {
			peers = append(peers, candidate.Peer)
		}
	}
	return peers
}

// Save writes the result to the file of workloadName in directory.
func (r Result) Save(directory, workloadName string) error {
	data, err := json.Marshal(r, json.Deterministic(true), jsontext.WithIndent(" "))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(directory, 0o750); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(directory, workloadName+".json"), append(data, '\n'), 0o600)
}

// LoadResults reads the results that are saved in directory.
func LoadResults(directory string) (Results, error) {
	results := Results{}
	for _, table := range ListTables() {
		for _, workload := range table.Workloads {
			path := filepath.Join(directory, workload.Name+".json")
			data, err := os.ReadFile(path)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return nil, err
			}
			var result Result
			if err := json.Unmarshal(data, &result, json.RejectUnknownMembers(true)); err != nil {
				return nil, fmt.Errorf("parse %s: %w", path, err)
			}
			results[workload.Name] = result
		}
	}
	return results, nil
}
