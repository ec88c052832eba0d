package cli

import (
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/cli/parse"
)

func newGroupCommand() *cobra.Command {
	return newParentCommand("group", "Manage a topic's groups and their unsettled messages",
		newClientCommand("list TOPIC", "List a topic's groups with their backlogs", listGroups),
		newClientCommand("get TOPIC GROUP", "Show a group's statistics, settings and subscribers", showGroup),
		newGroupConfigureCommand(),
		addLimitFlag(newClientCommand("unsettled TOPIC GROUP",
			"List a group's in-flight and retrying messages, oldest first", listUnsettled)),
		newGroupReleaseCommand(),
		newGroupRejectCommand(),
		addYesFlag(newClientCommand("seek TOPIC GROUP POSITION", "Move a group to "+startPositionUsage, seekGroup)),
		addYesFlag(newClientCommand("delete TOPIC GROUP", "Delete a group and its dead letters", deleteGroup)),
	)
}

func listGroups(s *session) error {
	return listFormat[*leatv1.Group]{
		header: []any{"GROUP", "READY", "IN FLIGHT", "RETRYING", "DEAD", "OLDEST", "SUBSCRIBERS"},
		toRow: func(group *leatv1.Group) []any {
			stats := group.GetStats()
			return []any{
				group.GetName(), stats.GetReady(), stats.GetInFlight(), stats.GetRetrying(), stats.GetDead(),
				stats.GetOldestUnsettledAge(), stats.GetSubscribers(),
			}
		},
		toJSON: toJSONObject[*leatv1.Group],
	}.printItems(s, s.admin.Groups(s.ctx, &leatv1.ListGroupsRequest{Topic: s.args[0]}))
}

// getGroup returns the group that the TOPIC and GROUP arguments name.
func (s *session) getGroup() (*leatv1.Group, error) {
	response, err := s.admin.GetGroup(s.ctx, &leatv1.GetGroupRequest{Topic: s.args[0], Group: s.args[1]})
	return response.GetGroup(), err
}

func showGroup(s *session) error {
	group, err := s.getGroup()
	if err != nil {
		return err
	}
	return s.printGroup(group)
}

func (s *session) printGroup(group *leatv1.Group) error {
	return s.printItem(toJSONObject(group), func(t *table) {
		t.addRow("group", group.GetName())
		t.addFieldRows(group.GetStats(), group.GetConfig())
		if len(group.GetSubscribers()) > 0 {
			t.addRow()
			t.addRow("SUBSCRIBER", "IN FLIGHT")
		}
		for _, subscriber := range group.GetSubscribers() {
			t.addRow(subscriber.GetName(), subscriber.GetInFlight())
		}
	})
}

func newGroupConfigureCommand() *cobra.Command {
	request := &leatv1.ConfigureGroupRequest{Config: &leatv1.GroupConfig{}}
	configureGroup := func(s *session) error {
		request.Topic, request.Group = s.args[0], s.args[1]
		response, err := s.admin.ConfigureGroup(s.ctx, request)
		if err != nil {
			return err
		}
		return s.printGroup(response.GetGroup())
	}
	cmd := newClientCommand("configure TOPIC GROUP", "Create a group, or change the specified settings", configureGroup)
	cmd.Aliases = []string{"create"}
	defineParsedFlag(cmd.Flags(), &request.Start, "from",
		"the start `position` of a new group: earliest or latest (default earliest)", parse.Enum[leatv1.Start])
	defineConfigFlags(cmd.Flags(), request.GetConfig(), map[string]string{
		"ack-timeout":  "the `duration` after which an unsettled delivery expires",
		"max-attempts": "the `number` of attempts before a message becomes a dead letter; -1 is unlimited",
		"min-backoff":  "the `duration` before the first retry",
		"max-backoff":  "the maximum `duration` before a retry",
		"filter":       "a CEL `expression` over attributes and key; empty matches every message",
		"ignore-keys":  "disable per-key ordering for higher throughput",
	})
	return cmd
}

func listUnsettled(s *session) error {
	request := &leatv1.ListUnsettledRequest{Topic: s.args[0], Group: s.args[1], PageSize: s.getPageSize()}
	return listFormat[*leatv1.Unsettled]{
		header: []any{"ID", "STATE", "ATTEMPT", "HOLDER", "DUE", "LAST REASON", "PAYLOAD"},
		toRow: func(unsettled *leatv1.Unsettled) []any {
			delivery := unsettled.GetDelivery()
			return []any{
				delivery.GetId(), unsettled.GetState(), delivery.GetAttempt(), unsettled.GetHolder(),
				unsettled.GetDueTime(), truncateText(unsettled.GetLastReason()),
				truncateText(string(delivery.GetData())),
			}
		},
		toJSON: func(unsettled *leatv1.Unsettled) any {
			record := newDeliveryRecord(unsettled.GetDelivery())
			record.State = formatCell(unsettled.GetState())
			record.Holder = unsettled.GetHolder()
			record.Reason = unsettled.GetLastReason()
			record.AckToken = unsettled.GetDelivery().GetAckToken()
			record.DeliveryTime = toTime(unsettled.GetDeliveryTime())
			record.DueTime = toTime(unsettled.GetDueTime())
			return record
		},
	}.printItems(s, limitItems(s.getLimit(), s.admin.Unsettled(s.ctx, request)))
}

// confirmGroupAction prompts with verb, a summary of the group, and suffix.
func (s *session) confirmGroupAction(verb, suffix string) error {
	group, err := s.getGroup()
	if err != nil {
		return err
	}
	stats := group.GetStats()
	return s.confirmAction("%s group %s (%s, %s) of topic %s%s", verb, group.GetName(),
		formatCount(stats.GetReady()+stats.GetInFlight()+stats.GetRetrying(), "unsettled message"),
		formatCount(stats.GetDead(), "dead letter"), s.args[0], suffix)
}

func seekGroup(s *session) error {
	position, err := parseStartPosition(s.args[2])
	if err != nil {
		return newUsageError("POSITION: %w, got %q", err, s.args[2])
	}
	request := &leatv1.SeekGroupRequest{Topic: s.args[0], Group: s.args[1], Start: position.start}
	target := formatCell(position.start)
	if !position.time.IsZero() {
		request.StartTime = timestamppb.New(position.time)
		target = formatCell(request.GetStartTime())
	}
	if err := s.confirmGroupAction("move", " to "+target); err != nil {
		return err
	}
	response, err := s.admin.SeekGroup(s.ctx, request)
	if err != nil {
		return err
	}
	return s.printResult(response, "moved group "+s.args[1]+" to "+target)
}

func deleteGroup(s *session) error {
	if err := s.confirmGroupAction("delete", ""); err != nil {
		return err
	}
	response, err := s.admin.DeleteGroup(s.ctx, &leatv1.DeleteGroupRequest{Topic: s.args[0], Group: s.args[1]})
	if err != nil {
		return err
	}
	return s.printResult(response, "deleted group "+s.args[1])
}
