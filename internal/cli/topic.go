package cli

import (
	"github.com/spf13/cobra"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
)

func newTopicCommand() *cobra.Command {
	return newParentCommand("topic", "List, show, configure, purge and delete topics",
		newClientCommand("list [PREFIX]", "List topics", listTopics),
		newClientCommand("get TOPIC", "Show a topic's statistics and settings", showTopic),
		newTopicConfigureCommand(),
		addYesFlag(newClientCommand("purge TOPIC",
			"Remove every message of a topic, and keep its groups and settings", purgeTopic)),
		addYesFlag(newClientCommand("delete TOPIC", "Delete a topic with its messages and groups", deleteTopic)),
	)
}

func listTopics(s *session) error {
	request := &leatv1.ListTopicsRequest{}
	if len(s.args) > 0 {
		request.Prefix = s.args[0]
	}
	return listFormat[*leatv1.Topic]{
		header: []any{"TOPIC", "MESSAGES", "SCHEDULED", "STORED", "LIMIT", "PARTITIONS"},
		toRow: func(topic *leatv1.Topic) []any {
			stats, config := topic.GetStats(), topic.GetConfig()
			return []any{
				topic.GetName(), stats.GetMessages(), stats.GetScheduled(),
				byteCount(stats.GetStoredBytes()), byteCount(config.GetMaxBytes()), config.GetPartitions(),
			}
		},
		toJSON: toJSONObject[*leatv1.Topic],
	}.printItems(s, s.admin.Topics(s.ctx, request))
}

// getTopic returns the topic that the TOPIC argument names.
func (s *session) getTopic() (*leatv1.Topic, error) {
	response, err := s.admin.GetTopic(s.ctx, &leatv1.GetTopicRequest{Topic: s.args[0]})
	return response.GetTopic(), err
}

func showTopic(s *session) error {
	topic, err := s.getTopic()
	if err != nil {
		return err
	}
	return s.printTopic(topic)
}

func (s *session) printTopic(topic *leatv1.Topic) error {
	return s.printItem(toJSONObject(topic), func(t *table) {
		t.addRow("topic", topic.GetName())
		t.addFieldRows(topic.GetStats(), topic.GetConfig())
	})
}

func newTopicConfigureCommand() *cobra.Command {
	config := &leatv1.TopicConfig{}
	configureTopic := func(s *session) error {
		response, err := s.admin.ConfigureTopic(s.ctx, &leatv1.ConfigureTopicRequest{Topic: s.args[0], Config: config})
		if err != nil {
			return err
		}
		return s.printTopic(response.GetTopic())
	}
	cmd := newClientCommand("configure TOPIC", "Create a topic, or change the specified settings", configureTopic)
	cmd.Aliases = []string{"create"}
	defineConfigFlags(cmd.Flags(), config, map[string]string{
		"partitions":       "the `number` of partitions, fixed at creation",
		"layout":           "the `layout` in Redis, packed or plain, fixed at creation",
		"max-bytes":        "the maximum `size` of everything that the topic stores, such as 2GiB",
		"max-messages":     "the maximum `number` of stored messages; 0 is unlimited",
		"when-full":        "the `action` at max-bytes or max-messages: refuse or drop-oldest",
		"history":          "the retention `duration` of settled messages, for replay",
		"dedup-window":     "the `duration` for which an idempotency key is stored",
		"stream-key":       "the `key` of an existing Redis stream to use as the log, at creation only",
		"payload-field":    "the `field` of a plain entry that contains the payload, fixed at creation",
		"source-list":      "the `key` of a Redis list to drain into the topic",
		"source-list-push": "the `end` of source-list to which producers push: left or right",
	})
	return cmd
}

// confirmTopicAction prompts with verb and the number of messages that the action removes.
func (s *session) confirmTopicAction(verb string) error {
	topic, err := s.getTopic()
	if err != nil {
		return err
	}
	messageCount := topic.GetStats().GetMessages() + topic.GetStats().GetScheduled()
	return s.confirmAction("%s topic %s, which has %s", verb, topic.GetName(), formatCount(messageCount, "message"))
}

func purgeTopic(s *session) error {
	if err := s.confirmTopicAction("purge"); err != nil {
		return err
	}
	response, err := s.admin.PurgeTopic(s.ctx, &leatv1.PurgeTopicRequest{Topic: s.args[0]})
	if err != nil {
		return err
	}
	return s.printCount("removed", response.GetCount(), "message")
}

func deleteTopic(s *session) error {
	if err := s.confirmTopicAction("delete"); err != nil {
		return err
	}
	response, err := s.admin.DeleteTopic(s.ctx, &leatv1.DeleteTopicRequest{Topic: s.args[0]})
	if err != nil {
		return err
	}
	return s.printResult(response, "deleted topic "+s.args[0])
}
