// Package cli implements the leat command. The serve subcommand calls the server package, and every other
// subcommand calls the client package. It also imports gen, internal/base and its own subpackages.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/leatmq/leat/server"
)

// Main runs the command in os.Args and returns its exit code.
func Main() int {
	// The first signal starts a graceful shutdown. A second one kills the process, unless the command handles it.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	cmd, err := newRootCommand().ExecuteContextC(ctx)
	if err == nil {
		// Cobra does not validate the arguments of a command for which it prints help.
		err = checkSubcommandExists(cmd, cmd.Flags().Args())
	}
	if err != nil {
		return reportError(newOutput(ctx, os.Stderr), cmd, err)
	}
	return 0
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "leat",
		Short:         "A message broker on Redis",
		Version:       server.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newServeCommand(), newVersionCommand())
	for _, cmd := range []*cobra.Command{
		newPublishCommand(), newSubscribeCommand(), newTailCommand(), newTopicCommand(), newGroupCommand(),
		newDeadCommand(), newMessageCommand(), newStatusCommand(), newHealthCommand(), newBenchCommand(),
	} {
		defineConnectionFlags(cmd.PersistentFlags())
		if cmd.Flags().Lookup("json") == nil {
			cmd.PersistentFlags().Bool("json", false, "print JSON, one object per line")
		}
		root.AddCommand(cmd)
	}
	wrapRunErrors(root)
	rejectUnknownHelpTopics(root)
	return root
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  newOperandValidator(nil),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "leat", server.Version())
			return err
		},
	}
}

// rejectUnknownHelpTopics makes a request for help on an unknown command a usage error that prints no help.
func rejectUnknownHelpTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "help" {
			cmd.Args = func(_ *cobra.Command, args []string) error { return checkSubcommandExists(root, args) }
		}
	}
	printHelp := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		if checkSubcommandExists(cmd, cmd.Flags().Args()) == nil {
			printHelp(cmd, args)
		}
	})
}

// checkSubcommandExists returns an error if args, as a path below cmd, includes an unknown subcommand.
func checkSubcommandExists(cmd *cobra.Command, args []string) error {
	found, remaining, _ := cmd.Find(args) // Find reports an unknown subcommand of the root only.
	if !found.HasSubCommands() {
		return nil
	}
	return cobra.NoArgs(found, remaining)
}
