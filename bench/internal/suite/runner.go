package suite

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/load"
	"github.com/leatmq/leat/bench/internal/scenario"
)

const (
	defaultRunCount = 3
	// minSpeedupToRepeat is the performance, relative to its peer's best setting, that a setting must reach
	// in the first round to be included in the later rounds.
	minSpeedupToRepeat = 0.85
)

// Runner runs workloads.
type Runner struct {
	Binaries    environment.Binaries
	PeerPattern *regexp.Regexp // selects candidates by "peer setting"
	// BaselinePath, if set, is another leat binary. It replaces the peers: each workload's Leat candidate
	// runs with Binaries.LeatPath and with this binary.
	BaselinePath     string
	RunCount         int // 0 means defaultRunCount, or 1 for a SingleRun workload
	ScaleFactor      float64
	SpecOverrides    string // a JSON object whose members replace fields of each load.Spec
	ProfileDirectory string // if set, receives CPU profiles of leat and of this process as its client
	Log              io.Writer
}

// RunWorkload measures the candidates of workload in interleaved rounds, so that a change in the
// machine's speed affects all of them.
func (r Runner) RunWorkload(ctx context.Context, workload Workload) (Result, error) {
	var result Result
	candidates := r.selectCandidates(workload)
	for _, candidate := range candidates {
		candidateResult := &CandidateResult{Peer: candidate.Peer, Setting: candidate.Setting}
		result.Candidates = append(result.Candidates, candidateResult)
	}
	primaryMetric := workload.Rows[0].Metric
	for round := range r.getRunCount(workload) {
		// Odd rounds run in reverse order, so that a steady drift does not favor one candidate.
		iterate := slices.All[[]Candidate]
		if round%2 == 1 {
			iterate = slices.Backward
		}
		for i, candidate := range iterate(candidates) {
			candidateResult := result.Candidates[i]
			if round > 0 && len(candidateResult.Runs) == 1 {
				best := result.FindBest(candidate.Peer, primaryMetric)
				if candidateResult.ComputeSpeedup(best, primaryMetric) < minSpeedupToRepeat {
					continue
				}
			}
			if err := r.runCandidate(ctx, workload, candidate, candidateResult); err != nil {
				return result, fmt.Errorf("%s, %s: %w", workload.Name, candidate.formatName(), err)
			}
		}
	}
	return result, nil
}

func (r Runner) selectCandidates(workload Workload) (selected []Candidate) {
	for _, candidate := range workload.Candidates {
		switch {
		case r.BaselinePath == "" && r.PeerPattern.MatchString(candidate.formatName()):
			selected = append(selected, candidate)
		case r.BaselinePath != "" && candidate.Peer == Leat:
			selected = append(selected, candidate, candidate.withPeer(Baseline))
		}
	}
	return selected
}

func (r Runner) getRunCount(workload Workload) int {
	switch {
	case r.RunCount > 0:
		return r.RunCount
	case workload.SingleRun:
		return 1
	}
	return defaultRunCount
}

// runCandidate measures candidate once, and appends the metrics to result.
func (r Runner) runCandidate(
	ctx context.Context, workload Workload, candidate Candidate, result *CandidateResult,
) error {
	spec, err := r.buildSpec(workload, candidate)
	if err != nil {
		return err
	}
	binaries := r.Binaries
	if candidate.Peer == Baseline {
		binaries.LeatPath = r.BaselinePath
	}
	if r.ProfileDirectory != "" && candidate.Peer == Leat {
		binaries.CPUProfilePath = filepath.Join(r.ProfileDirectory, workload.Name+".pprof")
		clientProfile, err := os.Create(filepath.Join(r.ProfileDirectory, workload.Name+".client.pprof"))
		if err != nil {
			return err
		}
		defer clientProfile.Close()
		if err := pprof.StartCPUProfile(clientProfile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	startTime := time.Now()
	metrics, err := workload.Scenario.Measure(ctx, binaries, candidate.Open, spec)
	if err != nil {
		return err
	}
	result.PlannedCount = spec.MessageCount
	result.Runs = append(result.Runs, metrics)
	_, err = fmt.Fprintf(r.Log, "%s, %s (%.1f s):%s\n",
		workload.Name, candidate.formatName(), time.Since(startTime).Seconds(), formatMetrics(metrics))
	return err
}

// buildSpec applies SpecOverrides, the candidate's adjustment and ScaleFactor, in that order.
func (r Runner) buildSpec(workload Workload, candidate Candidate) (load.Spec, error) {
	spec := workload.Spec
	if r.SpecOverrides != "" {
		err := json.Unmarshal([]byte(r.SpecOverrides), &spec,
			json.RejectUnknownMembers(true),
			json.MatchCaseInsensitiveNames(true),
			json.WithUnmarshalers(json.UnmarshalFunc(unmarshalDuration)))
		if err != nil {
			return spec, fmt.Errorf("-set: %w", err)
		}
	}
	if candidate.AdjustSpec != nil {
		candidate.AdjustSpec(&spec)
	}
	return spec.Scale(r.ScaleFactor), nil
}

// unmarshalDuration decodes a JSON string such as "1.5s".
func unmarshalDuration(data []byte, duration *time.Duration) error {
	var text string
	err := json.Unmarshal(data, &text)
	if err == nil {
		*duration, err = time.ParseDuration(text)
	}
	return err
}

func formatMetrics(metrics scenario.Metrics) string {
	var text strings.Builder
	for _, metric := range slices.Sorted(maps.Keys(metrics)) {
		fmt.Fprintf(&text, " %s=%s", metric, scenario.FormatNumber(metrics[metric]))
	}
	return text.String()
}
