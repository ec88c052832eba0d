package cli

import (
	"github.com/spf13/cobra"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

func newStatusCommand() *cobra.Command {
	return newClientCommand("status", "Show the broker's Redis and its durability risks", printStatus)
}

func printStatus(s *session) error {
	status, err := s.admin.GetStatus(s.ctx, &leatv1.GetStatusRequest{})
	if err != nil {
		return err
	}
	return s.printItem(toJSONObject(status), func(t *table) {
		t.addFieldRows(status)
		for _, risk := range status.GetRisks() {
			t.addRow("risk", risk.GetProblem())
			t.addRow("  fix", risk.GetFix())
		}
	})
}
