package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/limits"
	"github.com/leatmq/leat/internal/base/parallel"
	"github.com/leatmq/leat/internal/broker/catalog"
	"github.com/leatmq/leat/internal/service/validation"
	"github.com/leatmq/leat/internal/store"
)

// maxGroupsPerPage keeps a ListGroups response within limits.FrameBytes when every filter has the maximum length.
const maxGroupsPerPage = limits.FrameBytes / limits.MaxFilterBytes

var listGroupsOperation = &operation[*leatv1.ListGroupsRequest, *leatv1.ListGroupsResponse]{
	method:    methods["ListGroups"],
	authorize: requireInspect[*leatv1.ListGroupsRequest],
	validate:  validation.CheckTopicRequest[*leatv1.ListGroupsRequest],
	execute:   (*Session).executeListGroups,
}

// ListGroups lists a topic's groups by name, without their subscribers.
func (s *Session) ListGroups(
	ctx context.Context, request *leatv1.ListGroupsRequest,
) (*leatv1.ListGroupsResponse, error) {
	return s.run(ctx, listGroupsOperation, request)
}

func (s *Session) executeListGroups(
	ctx context.Context, request *leatv1.ListGroupsRequest,
) (*leatv1.ListGroupsResponse, error) {
	afterName, pageSize, err := parseNamePage(request)
	if err != nil {
		return nil, err
	}
	response := new(leatv1.ListGroupsResponse)
	return response, s.service.withTopic(ctx, request.GetTopic(), func(topic *catalog.Topic) error {
		groups, lastName, err := s.service.broker.Catalog.ListGroups(
			ctx, topic, afterName, min(pageSize, maxGroupsPerPage))
		if err != nil {
			return err
		}
		response.NextPageToken = encodeNameToken(lastName)
		response.Groups, err = describeAll(groups, func(group *catalog.Group) (*leatv1.Group, error) {
			description, err := s.service.describeGroup(ctx, group)
			if errors.Is(err, store.ErrStale) {
				description, err = s.service.describeGroupByName(ctx, topic.Name, group.Name)
			}
			if description != nil {
				description.Subscribers = nil
			}
			return description, err
		})
		return err
	})
}

var getGroupOperation = &operation[*leatv1.GetGroupRequest, *leatv1.GetGroupResponse]{
	method:    methods["GetGroup"],
	authorize: requireInspect[*leatv1.GetGroupRequest],
	validate:  validation.CheckGroupRequest[*leatv1.GetGroupRequest],
	execute:   (*Session).executeGetGroup,
}

// GetGroup returns a group's settings, statistics and subscribers.
func (s *Session) GetGroup(ctx context.Context, request *leatv1.GetGroupRequest) (*leatv1.GetGroupResponse, error) {
	return s.run(ctx, getGroupOperation, request)
}

func (s *Session) executeGetGroup(
	ctx context.Context, request *leatv1.GetGroupRequest,
) (*leatv1.GetGroupResponse, error) {
	group, err := s.service.describeGroupByName(ctx, request.GetTopic(), request.GetGroup())
	return &leatv1.GetGroupResponse{Group: group}, err
}

var configureGroupOperation = &operation[*leatv1.ConfigureGroupRequest, *leatv1.ConfigureGroupResponse]{
	method:    methods["ConfigureGroup"],
	authorize: requireAdmin[*leatv1.ConfigureGroupRequest],
	validate:  validation.CheckConfigureGroup,
	execute:   (*Session).executeConfigureGroup,
}

// ConfigureGroup creates a group or changes its settings.
func (s *Session) ConfigureGroup(
	ctx context.Context, request *leatv1.ConfigureGroupRequest,
) (*leatv1.ConfigureGroupResponse, error) {
	return s.run(ctx, configureGroupOperation, request)
}

func (s *Session) executeConfigureGroup(
	ctx context.Context, request *leatv1.ConfigureGroupRequest,
) (*leatv1.ConfigureGroupResponse, error) {
	start := store.NewStart(request.GetStart(), nil)
	err := s.service.broker.Catalog.ConfigureGroup(
		ctx, request.GetTopic(), request.GetGroup(), request.GetConfig(), start)
	if err != nil {
		return nil, err
	}
	group, err := s.service.describeGroupByName(ctx, request.GetTopic(), request.GetGroup())
	return &leatv1.ConfigureGroupResponse{Group: group}, err
}

var deleteGroupOperation = &operation[*leatv1.DeleteGroupRequest, *leatv1.DeleteGroupResponse]{
	method:    methods["DeleteGroup"],
	authorize: requireAdmin[*leatv1.DeleteGroupRequest],
	validate:  validation.CheckGroupRequest[*leatv1.DeleteGroupRequest],
	execute:   (*Session).executeDeleteGroup,
}

// DeleteGroup removes a group with its delivery state and dead letters.
func (s *Session) DeleteGroup(
	ctx context.Context, request *leatv1.DeleteGroupRequest,
) (*leatv1.DeleteGroupResponse, error) {
	return s.run(ctx, deleteGroupOperation, request)
}

func (s *Session) executeDeleteGroup(
	ctx context.Context, request *leatv1.DeleteGroupRequest,
) (*leatv1.DeleteGroupResponse, error) {
	err := s.service.withTopic(ctx, request.GetTopic(), func(topic *catalog.Topic) error {
		defer s.service.scheduleTrim(topic)
		return s.service.broker.Catalog.DeleteGroup(ctx, topic, request.GetGroup())
	})
	return new(leatv1.DeleteGroupResponse), err
}

var seekGroupOperation = &operation[*leatv1.SeekGroupRequest, *leatv1.SeekGroupResponse]{
	method:    methods["SeekGroup"],
	authorize: requireAdmin[*leatv1.SeekGroupRequest],
	validate:  validation.CheckSeekGroup,
	execute:   (*Session).executeSeekGroup,
}

// SeekGroup moves a group's position in the log.
func (s *Session) SeekGroup(ctx context.Context, request *leatv1.SeekGroupRequest) (*leatv1.SeekGroupResponse, error) {
	return s.run(ctx, seekGroupOperation, request)
}

func (s *Session) executeSeekGroup(
	ctx context.Context, request *leatv1.SeekGroupRequest,
) (*leatv1.SeekGroupResponse, error) {
	start := store.NewStart(request.GetStart(), request.GetStartTime())
	return new(leatv1.SeekGroupResponse), s.service.withGroup(ctx, request, func(group *catalog.Group) error {
		defer s.service.scheduleTrim(group.Topic)
		return parallel.ForEach(group.Partitions, func(partition *store.Group) error {
			return s.service.broker.Store.Seek(ctx, partition, start)
		})
	})
}

// withGroup calls use with the existing group that request names, and again if use returns store.ErrStale.
func (s *Service) withGroup(
	ctx context.Context, request validation.GroupRequest, use func(*catalog.Group) error,
) error {
	return s.broker.Catalog.WithGroup(ctx, request.GetTopic(), request.GetGroup(), use)
}

func (s *Service) describeGroupByName(
	ctx context.Context, topicName, groupName string,
) (description *leatv1.Group, err error) {
	err = s.broker.Catalog.WithGroup(ctx, topicName, groupName, func(group *catalog.Group) error {
		description, err = s.describeGroup(ctx, group)
		return err
	})
	return description, err
}

func (s *Service) describeGroup(ctx context.Context, group *catalog.Group) (*leatv1.Group, error) {
	var mu sync.Mutex
	total := new(leatv1.GroupStats)
	subscribersByID := map[string]*leatv1.Subscriber{}
	err := parallel.ForEach(group.Partitions, func(partition *store.Group) error {
		stats, streams, err := s.readGroupStats(ctx, partition)
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		addGroupStats(total, stats)
		for id, stream := range streams {
			inFlightCount := subscribersByID[id].GetInFlight() + stream.InFlightCount
			subscribersByID[id] = &leatv1.Subscriber{Name: stream.Name, InFlight: inFlightCount}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	total.Subscribers = int32(len(subscribersByID))
	subscribers := slices.SortedFunc(maps.Values(subscribersByID), func(a, b *leatv1.Subscriber) int {
		return strings.Compare(a.GetName(), b.GetName())
	})
	subscribers = subscribers[:min(len(subscribers), limits.MaxPageSize)]
	return &leatv1.Group{Name: group.Name, Config: group.Config, Stats: total, Subscribers: subscribers}, nil
}

// readGroupStats returns a partition's statistics and the streams of live brokers. It leaves any overdue work that it
// sees to the maintenance jobs.
func (s *Service) readGroupStats(
	ctx context.Context, partition *store.Group,
) (*leatv1.GroupStats, map[string]store.Stream, error) {
	liveStreams, deadStreams, err := s.broker.Store.ListStreams(ctx, partition)
	if err != nil {
		return nil, nil, err
	}
	stats, err := s.broker.Store.GetGroupStats(ctx, partition)
	if err != nil {
		return nil, nil, err
	}
	if len(deadStreams) > 0 || stats.NextLeaseExpiry.Passed {
		s.broker.Reclaimer.ScheduleAt(partition, time.Now())
	}
	s.broker.Promoter.ScheduleAt(partition.Partition, stats.NextDelayed.At)
	return stats.Counts, liveStreams, nil
}

func addGroupStats(total, stats *leatv1.GroupStats) {
	total.Ready += stats.GetReady()
	total.InFlight += stats.GetInFlight()
	total.Retrying += stats.GetRetrying()
	total.Dead += stats.GetDead()
	total.Acked += stats.GetAcked()
	total.Retried += stats.GetRetried()
	total.DeadLettered += stats.GetDeadLettered()
	total.Expired += stats.GetExpired()
	total.Dropped += stats.GetDropped()
	age := stats.GetOldestUnsettledAge()
	if age != nil && age.AsDuration() >= total.GetOldestUnsettledAge().AsDuration() {
		total.OldestUnsettledAge = age
	}
}
