package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/leatmq/leat/internal/cli/config"
	"github.com/leatmq/leat/internal/cli/gctuner"
	"github.com/leatmq/leat/server"
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Run the broker. Without --redis it starts a managed Redis in --data-dir.

Every flag is also an environment variable (--data-dir is LEAT_DATA_DIR) and a
key of the --config file. A flag overrides a variable, and a variable overrides
the file.`,
		Args: cobra.NoArgs,
	}
	loader := config.NewLoader(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		serverConfig, err := loader.Load(os.Environ(), cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		broker, err := server.New(serverConfig)
		if err != nil {
			return err
		}
		stopTuner := gctuner.Start(context.WithoutCancel(cmd.Context()))
		defer stopTuner()
		return broker.Run(cmd.Context())
	}
	return cmd
}
