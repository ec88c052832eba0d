package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

func newMessageCommand() *cobra.Command {
	return newParentCommand("message", "List a topic's messages, show one, or cancel delayed ones",
		newMessageListCommand(),
		newClientCommand("get TOPIC ID", "Show a message and its state in each group", showMessage),
		newMessageCancelCommand(),
	)
}

func newMessageListCommand() *cobra.Command {
	var from time.Time
	var newestFirst bool
	cmd := newClientCommand("list TOPIC", "List a topic's stored messages without consuming them",
		func(s *session) error { return listMessages(s, from, newestFirst) })
	defineParsedFlag(cmd.Flags(), &from, "from", "the start `time`, or a duration ago such as 15m", parseTimestamp)
	cmd.Flags().BoolVar(&newestFirst, "newest-first", false, "list in reverse order")
	return addLimitFlag(cmd)
}

func listMessages(s *session, from time.Time, newestFirst bool) error {
	request := &leatv1.ListMessagesRequest{Topic: s.args[0], PageSize: s.getPageSize(), NewestFirst: newestFirst}
	if !from.IsZero() {
		request.StartTime = timestamppb.New(from)
	}
	return listFormat[*leatv1.Delivery]{
		header: []any{"ID", "PUBLISHED", "KEY", "SIZE", "PAYLOAD"},
		toRow: func(delivery *leatv1.Delivery) []any {
			return []any{
				delivery.GetId(), delivery.GetPublishTime(), truncateText(delivery.GetKey()),
				byteCount(len(delivery.GetData())), truncateText(string(delivery.GetData())),
			}
		},
		toJSON: func(delivery *leatv1.Delivery) any { return newDeliveryRecord(delivery) },
	}.printItems(s, limitItems(s.getLimit(), s.admin.Messages(s.ctx, request)))
}

func showMessage(s *session) error {
	response, err := s.admin.GetMessage(s.ctx, &leatv1.GetMessageRequest{Topic: s.args[0], Id: s.args[1]})
	if err != nil {
		return err
	}
	message := response.GetMessage()
	record := newDeliveryRecord(message)
	record.DueTime = toTime(response.GetDueTime())
	record.Groups = []any{}
	for _, status := range response.GetGroups() {
		record.Groups = append(record.Groups, toJSONObject(status))
	}
	return s.printItem(record, func(t *table) {
		t.addRow("id", message.GetId())
		t.addRow("published", message.GetPublishTime())
		if response.GetDueTime() != nil {
			t.addRow("due", response.GetDueTime())
		}
		t.addRow("key", message.GetKey())
		for _, name := range slices.Sorted(maps.Keys(message.GetAttributes())) {
			t.addRow("attribute", name+"="+message.GetAttributes()[name])
		}
		t.addRow("payload", string(message.GetData()))
		t.addRow()
		t.addRow("GROUP", "STATE", "ATTEMPT", "HOLDER", "SINCE", "DUE", "LAST REASON")
		for _, status := range response.GetGroups() {
			t.addRow(status.GetGroup(), status.GetState(), status.GetAttempt(), status.GetHolder(),
				status.GetSinceTime(), status.GetDueTime(), status.GetLastReason())
		}
	})
}

func newMessageCancelCommand() *cobra.Command {
	var keys []string
	cmd := newClientCommand("cancel TOPIC [ID...]", "Remove delayed messages that are not yet due",
		func(s *session) error { return cancelMessages(s, keys) })
	cmd.Flags().StringArrayVarP(&keys, "key", "k", nil, "cancel every delayed message with this `key`; may be repeated")
	return addYesFlag(cmd)
}

func cancelMessages(s *session, keys []string) error {
	ids := s.args[1:]
	if (len(keys) > 0) == (len(ids) > 0) {
		return newUsageError("specify either the ids of delayed messages or --key")
	}
	field, values, cancel := "id", ids, s.cancelByID
	if len(keys) > 0 {
		field, values, cancel = "key", keys, s.cancelByKey
	}
	err := s.confirmAction("cancel the delayed messages of topic %s with the %s %s",
		s.args[0], field, truncateText(strings.Join(values, " or ")))
	if err != nil {
		return err
	}
	cancelledIDs, unmatched, err := cancel(removeDuplicates(values))
	if err != nil && len(cancelledIDs) == 0 {
		return err
	}
	printErr := s.printResult(&leatv1.CancelResponse{CancelledIds: cancelledIDs},
		"cancelled "+formatCount(int64(len(cancelledIDs)), "message"))
	description := fmt.Sprintf("topic %q has no delayed message with %s", s.args[0], field)
	return cmp.Or(err, newNotFoundError(description, unmatched), printErr)
}

func (s *session) cancelByID(ids []string) (cancelledIDs, unmatchedIDs []string, err error) {
	cancelledIDs, err = s.client.CancelIDs(s.ctx, s.args[0], ids...)
	unmatchedIDs = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(cancelledIDs, id) })
	return cancelledIDs, unmatchedIDs, err
}

// cancelByKey makes one RPC per key, because a response does not identify the keys that matched.
func (s *session) cancelByKey(keys []string) (cancelledIDs, unmatchedKeys []string, err error) {
	for _, key := range keys {
		ids, err := s.client.CancelKeys(s.ctx, s.args[0], key)
		if err != nil {
			return cancelledIDs, unmatchedKeys, err
		}
		cancelledIDs = append(cancelledIDs, ids...)
		if len(ids) == 0 {
			unmatchedKeys = append(unmatchedKeys, key)
		}
	}
	return cancelledIDs, unmatchedKeys, nil
}
