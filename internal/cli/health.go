package cli

import "github.com/spf13/cobra"

func newHealthCommand() *cobra.Command {
	var livenessOnly bool
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Exit with 0 if the broker is ready; requires no credential",
		Args:  newOperandValidator(nil),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := newSession(cmd, args)
			if err != nil {
				return err
			}
			defer s.close()
			err = s.checkBrokerReady()
			state := "ready"
			if err != nil {
				if !livenessOnly || s.lastConn.Load() == nil {
					return err
				}
				state = "live, not ready"
			}
			return s.printItem(map[string]bool{"ready": err == nil}, func(t *table) { t.addRow(state) })
		},
	}
	cmd.Flags().BoolVar(&livenessOnly, "live", false,
		"exit with 0 if the broker responds, even while it is draining or Redis is unavailable")
	return cmd
}
