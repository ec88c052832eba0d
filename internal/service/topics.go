package service

import (
	"context"
	"errors"
	"strings"
	"sync"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/service/auth"
	"github.com/leatmq/leat/internal/service/validation"
	"github.com/leatmq/leat/internal/store"
)

var listTopicsOperation = &operation[*leatv1.ListTopicsRequest, *leatv1.ListTopicsResponse]{
	method:    methods["ListTopics"],
	authorize: requireAnyPermission[*leatv1.ListTopicsRequest],
	execute:   (*Session).executeListTopics,
}

// ListTopics lists the topics that the caller may inspect, by name.
func (s *Session) ListTopics(
	ctx context.Context, request *leatv1.ListTopicsRequest,
) (*leatv1.ListTopicsResponse, error) {
	return s.run(ctx, listTopicsOperation, request)
}

func (s *Session) executeListTopics(
	ctx context.Context, request *leatv1.ListTopicsRequest,
) (*leatv1.ListTopicsResponse, error) {
	afterName, pageSize, err := parseNamePage(request)
	if err != nil {
		return nil, err
	}
	topics, lastName, err := s.listInspectableTopics(ctx, request.GetPrefix(), afterName, pageSize)
	if err != nil {
		return nil, err
	}
	descriptions, err := describeAll(topics, func(topic *catalog.Topic) (*leatv1.Topic, error) {
		description, err := s.service.describeTopic(ctx, topic)
		if errors.Is(err, store.ErrStale) {
			return s.service.describeTopicByName(ctx, topic.Name)
		}
		return description, err
	})
	return &leatv1.ListTopicsResponse{Topics: descriptions, NextPageToken: encodeNameToken(lastName)}, err
}

// listInspectableTopics reads catalog records only, no statistics. lastName is empty on the last page. Otherwise it
// is a name that the caller may inspect, because the page token reveals it.
func (s *Session) listInspectableTopics(
	ctx context.Context, prefix, afterName string, pageSize int,
) (topics []*catalog.Topic, lastName string, err error) {
	topicCatalog := s.service.broker.Catalog
	if s.principal.HasPermission(auth.Inspect, prefix+"*") && !strings.Contains(prefix, "*") {
		return topicCatalog.ListTopics(ctx, prefix, afterName, pageSize)
	}
	for _, scanPrefix := range s.principal.GetInspectablePrefixes(prefix) {
		if afterName > scanPrefix && !strings.HasPrefix(afterName, scanPrefix) {
			continue // earlier pages covered this prefix
		}
		for cursor, hasMore := afterName, true; hasMore; hasMore = cursor != "" {
			var candidates []*catalog.Topic
			candidates, cursor, err = topicCatalog.ListTopics(ctx, scanPrefix, cursor, limits.MaxPageSize)
			if err != nil {
				return nil, "", err
			}
			for _, topic := range candidates {
				if !s.CanInspect(topic.Name) {
					continue
				}
				if len(topics) == pageSize {
					return topics, topics[pageSize-1].Name, nil
				}
				topics = append(topics, topic)
			}
		}
	}
	return topics, "", nil
}

var getTopicOperation = &operation[*leatv1.GetTopicRequest, *leatv1.GetTopicResponse]{
	method:    methods["GetTopic"],
	authorize: requireInspect[*leatv1.GetTopicRequest],
	validate:  validation.CheckTopicRequest[*leatv1.GetTopicRequest],
	execute:   (*Session).executeGetTopic,
}

// GetTopic returns a topic's settings and statistics.
func (s *Session) GetTopic(ctx context.Context, request *leatv1.GetTopicRequest) (*leatv1.GetTopicResponse, error) {
	return s.run(ctx, getTopicOperation, request)
}

func (s *Session) executeGetTopic(
	ctx context.Context, request *leatv1.GetTopicRequest,
) (*leatv1.GetTopicResponse, error) {
	topic, err := s.service.describeTopicByName(ctx, request.GetTopic())
	return &leatv1.GetTopicResponse{Topic: topic}, err
}

var configureTopicOperation = &operation[*leatv1.ConfigureTopicRequest, *leatv1.ConfigureTopicResponse]{
	method:    methods["ConfigureTopic"],
	authorize: authorizeConfigureTopic,
	validate:  validation.CheckConfigureTopic,
	execute:   (*Session).executeConfigureTopic,
}

// ConfigureTopic creates a topic or changes its settings.
func (s *Session) ConfigureTopic(
	ctx context.Context, request *leatv1.ConfigureTopicRequest,
) (*leatv1.ConfigureTopicResponse, error) {
	return s.run(ctx, configureTopicOperation, request)
}

func (s *Session) executeConfigureTopic(
	ctx context.Context, request *leatv1.ConfigureTopicRequest,
) (*leatv1.ConfigureTopicResponse, error) {
	topic, err := s.service.broker.Catalog.ConfigureTopic(ctx, request.GetTopic(), request.GetConfig())
	if err != nil {
		return nil, err
	}
	s.service.scheduleTrim(topic)
	description, err := s.service.describeTopicByName(ctx, topic.Name)
	return &leatv1.ConfigureTopicResponse{Topic: description}, err
}

var purgeTopicOperation = &operation[*leatv1.PurgeTopicRequest, *leatv1.PurgeTopicResponse]{
	method:    methods["PurgeTopic"],
	authorize: requireAdmin[*leatv1.PurgeTopicRequest],
	validate:  validation.CheckTopicRequest[*leatv1.PurgeTopicRequest],
	execute:   (*Session).executePurgeTopic,
}

// PurgeTopic removes a topic's messages.
func (s *Session) PurgeTopic(
	ctx context.Context, request *leatv1.PurgeTopicRequest,
) (*leatv1.PurgeTopicResponse, error) {
	return s.run(ctx, purgeTopicOperation, request)
}

func (s *Session) executePurgeTopic(
	ctx context.Context, request *leatv1.PurgeTopicRequest,
) (*leatv1.PurgeTopicResponse, error) {
	response := new(leatv1.PurgeTopicResponse)
	return response, s.service.withTopic(ctx, request.GetTopic(), func(topic *catalog.Topic) error {
		for _, partition := range topic.Partitions {
			purgedCount, err := s.service.broker.Store.Purge(ctx, partition)
			response.Count += purgedCount
			if err != nil {
				return err
			}
		}
		return nil
	})
}

var deleteTopicOperation = &operation[*leatv1.DeleteTopicRequest, *leatv1.DeleteTopicResponse]{
	method:    methods["DeleteTopic"],
	authorize: requireAdmin[*leatv1.DeleteTopicRequest],
	validate:  validation.CheckTopicRequest[*leatv1.DeleteTopicRequest],
	execute:   (*Session).executeDeleteTopic,
}

// DeleteTopic removes a topic with its messages and groups.
func (s *Session) DeleteTopic(
	ctx context.Context, request *leatv1.DeleteTopicRequest,
) (*leatv1.DeleteTopicResponse, error) {
	return s.run(ctx, deleteTopicOperation, request)
}

func (s *Session) executeDeleteTopic(
	ctx context.Context, request *leatv1.DeleteTopicRequest,
) (*leatv1.DeleteTopicResponse, error) {
	return new(leatv1.DeleteTopicResponse), s.service.broker.Catalog.DeleteTopic(ctx, request.GetTopic())
}

// withTopic calls use with an existing topic, and again if use returns store.ErrStale.
func (s *Service) withTopic(ctx context.Context, name string, use func(*catalog.Topic) error) error {
	return s.broker.Catalog.WithTopic(ctx, name, catalog.MustExist, use)
}

func (s *Service) describeTopicByName(ctx context.Context, name string) (description *leatv1.Topic, err error) {
	err = s.withTopic(ctx, name, func(topic *catalog.Topic) error {
		description, err = s.describeTopic(ctx, topic)
		return err
	})
	return description, err
}

func (s *Service) describeTopic(ctx context.Context, topic *catalog.Topic) (*leatv1.Topic, error) {
	var mu sync.Mutex
	total := new(leatv1.TopicStats)
	err := parallel.ForEach(topic.Partitions, func(partition *store.Partition) error {
		stats, nextDelayed, err := s.broker.Store.GetPartitionStats(ctx, partition)
		if err != nil {
			return err
		}
		s.broker.Promoter.ScheduleAt(partition, nextDelayed.At)
		mu.Lock()
		defer mu.Unlock()
		total.Messages += stats.GetMessages()
		total.StoredBytes += stats.GetStoredBytes()
		total.Scheduled += stats.GetScheduled()
		total.Published += stats.GetPublished()
		total.Dropped += stats.GetDropped()
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &leatv1.Topic{Name: topic.Name, Config: topic.Config, Stats: total}, nil
}

// scheduleTrim requests a trim of topic's partitions after a change that may have released log entries.
func (s *Service) scheduleTrim(topic *catalog.Topic) {
	for _, partition := range topic.Partitions {
		s.broker.Trimmer.ScheduleTrim(partition)
	}
}
