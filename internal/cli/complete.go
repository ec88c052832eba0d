package cli

import (
	"context"
	"iter"
	"time"

	"github.com/spf13/cobra"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

// The shell blocks during completion, so its duration and its result count are limited.
const (
	completionTimeout = 2 * time.Second
	maxCompletions    = 1000
)

// newNameCompleter completes the operands named TOPIC and GROUP from the broker's lists.
func newNameCompleter(operands []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		c, err := connectClient(cmd.Flags())
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		var names []cobra.Completion
		if len(args) < len(operands) {
			switch operands[len(args)] {
			case "TOPIC":
				names = collectNames(c.Admin().Topics(ctx, &leatv1.ListTopicsRequest{Prefix: prefix}))
			case "GROUP":
				names = collectNames(c.Admin().Groups(ctx, &leatv1.ListGroupsRequest{Topic: args[0]}))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func collectNames[T interface{ GetName() string }](items iter.Seq2[T, error]) (names []cobra.Completion) {
	for item, err := range limitItems(maxCompletions, items) {
		if err == nil {
			names = append(names, item.GetName())
		}
	}
	return names
}
