package server

import (
	"context"
	"fmt"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/ident"
	"github.com/leatmq/leat/internal/service"
)

// Topic declares a topic and its groups. Settings that Config leaves unset keep their current values.
type Topic struct {
	Name   string
	Config *leatv1.TopicConfig
	Groups []Group
}

// Group declares a group of a topic.
type Group struct {
	Name   string
	Config *leatv1.GroupConfig
	// Start is the initial position of the group. It is ignored if the group exists.
	Start leatv1.Start
}

func validateTopics(topics []Topic) error {
	topicNames := map[string]bool{}
	for _, topic := range topics {
		if err := addUniqueName(topicNames, topic.Name); err != nil {
			return fmt.Errorf("topics: %w", err)
		}
		groupNames := map[string]bool{}
		for _, group := range topic.Groups {
			if err := addUniqueName(groupNames, group.Name); err != nil {
				return fmt.Errorf("groups of topic %q: %w", topic.Name, err)
			}
		}
	}
	return nil
}

func addUniqueName(names map[string]bool, name string) error {
	if names[name] {
		return fmt.Errorf("names must be unique, got %q twice", name)
	}
	names[name] = true
	return ident.CheckName("name", name)
}

// applyTopicConfigs calls ConfigureTopic and ConfigureGroup for each declared topic and group.
func applyTopicConfigs(ctx context.Context, session *service.Session, topics []Topic) error {
	for _, topic := range topics {
		request := &leatv1.ConfigureTopicRequest{Topic: topic.Name, Config: topic.Config}
		if _, err := session.ConfigureTopic(ctx, request); err != nil {
			return fmt.Errorf("topic %q: %w", topic.Name, err)
		}
		for _, group := range topic.Groups {
			request := &leatv1.ConfigureGroupRequest{
				Topic: topic.Name, Group: group.Name, Config: group.Config, Start: group.Start,
			}
			if _, err := session.ConfigureGroup(ctx, request); err != nil {
				return fmt.Errorf("group %q of topic %q: %w", group.Name, topic.Name, err)
			}
		}
	}
	return nil
}
