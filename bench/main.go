// Command bench compares leat with its peers, or with another build of leat, on real server processes.
// It must run in its own directory. docs/benchmarks.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/leatmq/leat/bench/internal/environment"
	"github.com/leatmq/leat/bench/internal/report"
	"github.com/leatmq/leat/bench/internal/suite"
)

const resultsDirectory = "results"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runCommand(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runCommand(ctx context.Context, args []string, output, log io.Writer) error {
	o, err := parseOptions(args, log)
	if err != nil {
		return err
	}
	repositoryRoot, err := filepath.Abs("..")
	if err != nil {
		return err
	}
	if o.writeDocs {
		results, err := suite.LoadResults(resultsDirectory)
		if err != nil {
			return err
		}
		return report.WriteDocs(filepath.Join(repositoryRoot, "docs"), results)
	}
	workloads, err := suite.SelectWorkloads(o.workloadPattern, o.slowPaths)
	if err != nil {
		return err
	}
	if o.hasBaseline() {
		// A profiled workload runs cmd/profiled, which can be built only from the working tree.
		workloads = slices.DeleteFunc(workloads, func(workload suite.Workload) bool { return workload.Spec.Profiled })
		if len(workloads) == 0 {
			return fmt.Errorf("with -baseline, -only must match an unprofiled workload, got %q", o.workloadPattern)
		}
	}
	o.runner.Binaries, err = environment.BuildBinaries(ctx, repositoryRoot, o.hasBaseline())
	if err != nil {
		return err
	}
	return o.runWorkloads(ctx, workloads, output)
}

// runWorkloads continues after a workload fails, writes the report to output, and returns all failures.
func (o *options) runWorkloads(ctx context.Context, workloads []suite.Workload, output io.Writer) error {
	machine, err := o.runner.Binaries.DescribeMachine(ctx)
	if err != nil {
		return err
	}
	results := suite.Results{}
	var errs []error
	for _, workload := range workloads {
		result, err := o.runner.RunWorkload(ctx, workload)
		if err == nil {
			result.Machine = machine
			results[workload.Name] = result
			if o.saveResults {
				err = result.Save(resultsDirectory, workload.Name)
			}
		}
		errs = append(errs, err)
		if ctx.Err() != nil {
			break
		}
	}
	text := "\n" + machine + "\n"
	for _, table := range o.formatTables(workloads, results) {
		if table != "" {
			text += "\n" + table
		}
	}
	_, err = io.WriteString(output, text)
	return errors.Join(append(errs, err, context.Cause(ctx))...)
}

func (o *options) formatTables(workloads []suite.Workload, results suite.Results) (tables []string) {
	if o.hasBaseline() {
		return []string{report.FormatBaselineComparison(workloads, results)}
	}
	for _, table := range suite.ListTables() {
		tables = append(tables, report.FormatTable(table, results))
	}
	return append(tables, report.FormatTargets(workloads, results))
}
