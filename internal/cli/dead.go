package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

func newDeadCommand() *cobra.Command {
	listCommand := newClientCommand("list TOPIC GROUP", "List dead letters, oldest first", listDeadLetters)
	redriveCommand := newClientCommand("redrive TOPIC GROUP [ID...]",
		"Redeliver dead letters to their own group", redriveDeadLetters)
	deleteCommand := newClientCommand("delete TOPIC GROUP [ID...]",
		"Delete dead letters permanently", deleteDeadLetters)
	for _, cmd := range []*cobra.Command{redriveCommand, deleteCommand} {
		cmd.Flags().Bool("all", false, "select every dead letter of the group")
	}
	return newParentCommand("dead", "List, redrive and delete a group's dead letters",
		addLimitFlag(listCommand), redriveCommand, addYesFlag(deleteCommand))
}

func listDeadLetters(s *session) error {
	request := &leatv1.ListDeadLettersRequest{Topic: s.args[0], Group: s.args[1], PageSize: s.getPageSize()}
	return listFormat[*leatv1.DeadLetter]{
		header: []any{"ID", "DIED", "ATTEMPTS", "KEY", "REASON", "PAYLOAD"},
		toRow: func(deadLetter *leatv1.DeadLetter) []any {
			delivery := deadLetter.GetDelivery()
			return []any{
				delivery.GetId(), deadLetter.GetDeadTime(), delivery.GetAttempt(), truncateText(delivery.GetKey()),
				truncateText(deadLetter.GetReason()), truncateText(string(delivery.GetData())),
			}
		},
		toJSON: func(deadLetter *leatv1.DeadLetter) any {
			record := newDeliveryRecord(deadLetter.GetDelivery())
			record.Reason = deadLetter.GetReason()
			record.DeadTime = toTime(deadLetter.GetDeadTime())
			return record
		},
	}.printItems(s, limitItems(s.getLimit(), s.admin.DeadLetters(s.ctx, request)))
}

// getDeadLetterIDs returns the ID arguments, or nil if --all is set.
func (s *session) getDeadLetterIDs() ([]string, error) {
	ids := removeDuplicates(s.args[2:])
	if all, _ := s.flags.GetBool("all"); all == (len(ids) > 0) {
		return nil, newUsageError("specify either the ids of dead letters or --all")
	}
	return ids, nil
}

func redriveDeadLetters(s *session) error {
	ids, err := s.getDeadLetterIDs()
	if err != nil {
		return err
	}
	return s.applyToDeadLetters(ids, "redriving", "redrove", func(ids []string) (int64, error) {
		request := &leatv1.RedriveDeadLettersRequest{Topic: s.args[0], Group: s.args[1], Ids: ids, All: ids == nil}
		response, err := s.admin.RedriveDeadLetters(s.ctx, request)
		return response.GetCount(), err
	})
}

func deleteDeadLetters(s *session) error {
	ids, err := s.getDeadLetterIDs()
	if err != nil {
		return err
	}
	group, err := s.getGroup()
	if err != nil {
		return err
	}
	selectedCount := cmp.Or(int64(len(ids)), group.GetStats().GetDead())
	err = s.confirmAction("delete %s of group %s of topic %s",
		formatCount(selectedCount, "dead letter"), s.args[1], s.args[0])
	if err != nil {
		return err
	}
	return s.applyToDeadLetters(ids, "deleting", "deleted", func(ids []string) (int64, error) {
		request := &leatv1.DeleteDeadLettersRequest{Topic: s.args[0], Group: s.args[1], Ids: ids, All: ids == nil}
		response, err := s.admin.DeleteDeadLetters(s.ctx, request)
		return response.GetCount(), err
	})
}

// applyToDeadLetters calls apply for ids, where nil selects all dead letters, and prints resultVerb with the total
// count. It returns an error that lists the ids that were not dead letters.
func (s *session) applyToDeadLetters(ids []string, progressTitle, resultVerb string,
	apply func(ids []string) (int64, error),
) error {
	_, finishProgress := s.startProgress(progressTitle, unknownTotal)
	var totalCount int64
	var unknownIDs []string
	var err error
	if ids == nil {
		totalCount, err = apply(nil)
	}
	// A response has only a count, so identifying the unknown ids takes one RPC per id.
	for _, id := range ids {
		var count int64
		count, err = apply([]string{id})
		if err != nil {
			break
		}
		totalCount += count
		if count == 0 {
			unknownIDs = append(unknownIDs, id)
		}
	}
	finishProgress()
	if err != nil && totalCount == 0 {
		return err
	}
	printErr := s.printCount(resultVerb, totalCount, "dead letter")
	description := fmt.Sprintf("group %q has no dead letter with id", s.args[1])
	return cmp.Or(err, newNotFoundError(description, unknownIDs), printErr)
}
