package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// newParentCommand returns a command that only groups subcommands.
func newParentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

// newClientCommand returns a command that connects to a broker and calls run. The operands in use, as in
// "get TOPIC GROUP" or "delete TOPIC [ID...]", also determine argument validation and shell completion.
func newClientCommand(use, short string, run func(*session) error) *cobra.Command {
	operands := strings.Fields(use)[1:]
	return &cobra.Command{
		Use:               use,
		Short:             short,
		Args:              newOperandValidator(operands),
		ValidArgsFunction: newNameCompleter(operands),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := newSession(cmd, args)
			if err != nil {
				return err
			}
			defer s.close()
			if err := s.checkBrokerReady(); err != nil {
				return err
			}
			return run(s)
		},
	}
}

// newOperandValidator checks the argument count. An operand in brackets is optional, and one with "..." repeats.
func newOperandValidator(operands []string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(operands) && !strings.HasPrefix(operands[len(args)], "[") {
			return fmt.Errorf("%s is missing", strings.TrimSuffix(operands[len(args)], "..."))
		}
		if len(args) > len(operands) && !strings.Contains(strings.Join(operands, ""), "...") {
			return fmt.Errorf("unexpected argument %q", args[len(operands)])
		}
		return nil
	}
}
