package catalog

import (
	"fmt"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"

	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/store/entry"
)

const (
	// maxEstimatedCost allows a pattern match on every attribute, but not three nested loops over them.
	maxEstimatedCost = 200_000
	// maxRuntimeCost aborts the evaluation for a message whose attributes are far longer than the estimate assumed.
	maxRuntimeCost = 10 * maxEstimatedCost
)

var getFilterEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("attributes", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("key", cel.StringType),
	)
})

// Filter is a group's CEL expression. It is compiled on first use.
type Filter struct{ getProgram func() (cel.Program, error) }

func newFilter(expression string) *Filter {
	if expression == "" {
		return nil
	}
	return &Filter{getProgram: sync.OnceValues(func() (cel.Program, error) { return compileFilter(expression) })}
}

func compileFilter(expression string) (cel.Program, error) {
	env, err := getFilterEnv()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		return nil, apierror.InvalidFilter.Errorf("filter does not compile: %.500s", issues.Errors()[0].Message)
	}
	if !ast.OutputType().IsExactType(cel.BoolType) {
		return nil, apierror.InvalidFilter.Errorf("filter must evaluate to a bool, got %s", ast.OutputType())
	}
	estimate, err := env.EstimateCost(ast, sizeEstimator{})
	if err != nil {
		return nil, apierror.InvalidFilter.Errorf("cannot estimate the cost of filter: %.500s", err)
	}
	if estimate.Max > maxEstimatedCost {
		return nil, apierror.InvalidFilter.Errorf("filter must have an estimated cost of at most %d, got %d: "+
			"use fewer nested loops and pattern matches", maxEstimatedCost, estimate.Max)
	}
	program, err := env.Program(ast, cel.CostLimit(maxRuntimeCost), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, apierror.InvalidFilter.Errorf("filter does not compile: %.500s", err)
	}
	return program, nil
}

// sizeEstimator assumes limits.MaxAttributes attributes, and strings of limits.MaxKeyBytes.
type sizeEstimator struct{}

func (sizeEstimator) EstimateSize(node cost.AstNode) *cost.SizeEstimate {
	if node.Type().Kind() == types.StringKind {
		return &cost.SizeEstimate{Max: limits.MaxKeyBytes}
	}
	return &cost.SizeEstimate{Max: limits.MaxAttributes}
}

func (sizeEstimator) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

// Match reports whether the group receives record. A record that lacks an attribute which the filter reads does not
// match. Any other evaluation failure is an error.
func (f *Filter) Match(record *entry.Record) (bool, error) {
	program, err := f.getProgram()
	if err != nil {
		return false, err
	}
	result, _, err := program.Eval(map[string]any{"attributes": record.Attributes, "key": record.Key})
	if err != nil && !strings.HasPrefix(err.Error(), "no such key") {
		return false, fmt.Errorf("filter evaluation failed: %w", err)
	}
	return result == types.True, nil
}
