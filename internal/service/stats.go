package service

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/base/apierror"
	"github.com/leatmq/leat/internal/base/limits"
)

// maxConcurrentTopics limits the topics whose groups are read concurrently. It hides the round trip to Redis without
// delaying message traffic.
const maxConcurrentTopics = 8

// TopicSummary has the statistics of a topic and of all its groups.
type TopicSummary struct {
	Name   string
	Stats  *leatv1.TopicStats
	Groups []GroupSummary
	// MaxBytes is the limit on Stats.StoredBytes.
	MaxBytes int64
}

// GroupSummary has the statistics of a group.
type GroupSummary struct {
	Topic string
	Name  string
	Stats *leatv1.GroupStats
}

// Backlog returns the number of ready and in-flight messages.
func (g GroupSummary) Backlog() int64 { return g.Stats.GetReady() + g.Stats.GetInFlight() }

// CompareByBacklog orders groups by descending backlog, then by their descending sum of retries and dead letters.
func CompareByBacklog(a, b GroupSummary) int {
	return cmp.Or(
		cmp.Compare(b.Backlog(), a.Backlog()),
		cmp.Compare(b.Stats.GetRetrying()+b.Stats.GetDead(), a.Stats.GetRetrying()+a.Stats.GetDead()),
	)
}

// SummarizeAllTopics reads every page of ListTopics for prefix, and the groups of each topic.
func (s *Session) SummarizeAllTopics(ctx context.Context, prefix string) ([]TopicSummary, error) {
	var summaries []TopicSummary
	request := &leatv1.ListTopicsRequest{Prefix: prefix, PageSize: limits.MaxPageSize}
	for {
		page, err := s.ListTopics(ctx, request)
		if err != nil {
			return nil, err
		}
		pageSummaries, err := s.SummarizeTopics(ctx, page.GetTopics()...)
		if err != nil {
			return nil, err
		}
		summaries = append(summaries, pageSummaries...)
		if page.GetNextPageToken() == "" {
			return summaries, nil
		}
		request.PageToken = page.GetNextPageToken()
	}
}

// SummarizeTopics reads the groups of topics with ListGroups, and returns the summaries in the same order.
func (s *Session) SummarizeTopics(ctx context.Context, topics ...*leatv1.Topic) ([]TopicSummary, error) {
	summaries := make([]TopicSummary, len(topics))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(maxConcurrentTopics)
	for i, topic := range topics {
		readers.Go(func() error {
			groups, err := s.summarizeGroups(ctx, topic.GetName())
			summaries[i] = TopicSummary{
				Name:     topic.GetName(),
				Stats:    topic.GetStats(),
				Groups:   groups,
				MaxBytes: topic.GetConfig().GetMaxBytes(),
			}
			return err
		})
	}
	return summaries, readers.Wait()
}

func (s *Session) summarizeGroups(ctx context.Context, topic string) ([]GroupSummary, error) {
	var summaries []GroupSummary
	request := &leatv1.ListGroupsRequest{Topic: topic, PageSize: limits.MaxPageSize}
	for {
		page, err := s.ListGroups(ctx, request)
		if apierror.GetCode(err) == codes.NotFound {
			return nil, nil // the topic was deleted after it was listed
		}
		if err != nil {
			return nil, err
		}
		for _, group := range page.GetGroups() {
			summaries = append(summaries, GroupSummary{Topic: topic, Name: group.GetName(), Stats: group.GetStats()})
		}
		if page.GetNextPageToken() == "" {
			return summaries, nil
		}
		request.PageToken = page.GetNextPageToken()
	}
}
