package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	"github.com/leatmq/leat/bench/internal/suite"
)

type options struct {
	runner                            suite.Runner
	workloadPattern                   *regexp.Regexp
	slowPaths, saveResults, writeDocs bool
}

func (o *options) hasBaseline() bool { return o.runner.BaselinePath != "" }

func parseOptions(args []string, log io.Writer) (*options, error) {
	o := &options{runner: suite.Runner{PeerPattern: new(regexp.Regexp), Log: log}, workloadPattern: new(regexp.Regexp)}
	runner := &o.runner
	matchAll := regexp.MustCompile("")
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(log)
	flags.TextVar(o.workloadPattern, "only", matchAll, "run the workloads whose names match this `regexp`")
	flags.TextVar(runner.PeerPattern, "peers", matchAll,
		"run the candidates whose names match this `regexp`, such as ^leat")
	flags.StringVar(&runner.BaselinePath, "baseline", "",
		"compare with the leat binary at this `path`, not with the peers")
	flags.BoolVar(&o.slowPaths, "slow", false, "select among the slow-path workloads instead of the main ones")
	flags.IntVar(&runner.RunCount, "runs", 0, "runs per candidate (default 3, or 1 for a long workload)")
	flags.Float64Var(&runner.ScaleFactor, "scale", 1, "multiply message counts by this `factor`")
	flags.StringVar(&runner.SpecOverrides, "set", "",
		"`JSON` object that overrides fields of load.Spec, such as '{\"subscribers\":4}'")
	flags.StringVar(&runner.ProfileDirectory, "profile", "",
		"write profiles of leat and its client to this `directory`")
	flags.BoolVar(&o.saveResults, "save", false, "save each workload's result in "+resultsDirectory+"/")
	flags.BoolVar(&o.writeDocs, "docs", false, "only regenerate the tables and the chart in docs/ from saved results")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}

	hasPeersOrProfile := runner.PeerPattern.String() != "" || runner.ProfileDirectory != ""
	switch {
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: select workloads with -only", flags.Arg(0))
	case runner.ScaleFactor <= 0:
		return nil, fmt.Errorf("-scale must be greater than 0, got %g", runner.ScaleFactor)
	case runner.RunCount < 0:
		return nil, fmt.Errorf("-runs must be at least 0, got %d", runner.RunCount)
	case o.hasBaseline() && (o.saveResults || hasPeersOrProfile):
		return nil, errors.New("-baseline cannot be combined with -save, -peers or -profile")
	case o.saveResults && (runner.ScaleFactor != 1 || runner.SpecOverrides != "" || hasPeersOrProfile):
		return nil, errors.New("-save cannot be combined with -scale, -set, -peers or -profile")
	}
	return o, o.resolvePaths()
}

// resolvePaths makes the paths absolute, because some child processes run in another directory.
func (o *options) resolvePaths() (err error) {
	runner := &o.runner
	if o.hasBaseline() {
		if runner.BaselinePath, err = filepath.Abs(runner.BaselinePath); err != nil {
			return err
		}
		if _, err := exec.LookPath(runner.BaselinePath); err != nil {
			return fmt.Errorf("-baseline must be an executable file: %w", err)
		}
	}
	if runner.ProfileDirectory == "" {
		return nil
	}
	if runner.ProfileDirectory, err = filepath.Abs(runner.ProfileDirectory); err != nil {
		return err
	}
	return os.MkdirAll(runner.ProfileDirectory, 0o750)
}
