package metricsapi

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	leatv1 "github.com/leatmq/leat/gen/leat/v1"
	"github.com/leatmq/leat/internal/service"
)

// backlogLimitFactor multiplies Options.Limit for leat_group_backlog, the only series that an autoscaler needs.
const backlogLimitFactor = 20

// series is a metric whose value is computed from a Source.
type series[Source any] struct {
	desc      *prometheus.Desc
	valueType prometheus.ValueType
	getValue  func(Source) float64
}

func (s series[Source]) newMetric(source Source, labelValues ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(s.desc, s.valueType, s.getValue(source), labelValues...)
}

type number interface{ int32 | int64 | float64 }

func newGauge[Source any, N number](name string, labels []string, getValue func(Source) N, help string) series[Source] {
	return series[Source]{
		desc:      prometheus.NewDesc(name, help, labels, nil),
		valueType: prometheus.GaugeValue,
		getValue:  func(source Source) float64 { return float64(getValue(source)) },
	}
}

func newCounter[Source any](name string, labels []string, getValue func(Source) int64, help string) series[Source] {
	s := newGauge(name, labels, getValue, help)
	s.valueType = prometheus.CounterValue
	return s
}

func newScalarGauge(name, help string) series[float64] {
	return newGauge(name, nil, func(value float64) float64 { return value }, help)
}

var (
	topicLabels = []string{"topic"}
	groupLabels = []string{"topic", "group"}

	topicSeries = []series[*leatv1.TopicStats]{
		newGauge("leat_topic_messages", topicLabels, (*leatv1.TopicStats).GetMessages,
			"Messages in the log, history included."),
		newGauge("leat_topic_stored_bytes", topicLabels, (*leatv1.TopicStats).GetStoredBytes,
			"Stored size of the topic's data."),
		newGauge("leat_topic_scheduled", topicLabels, (*leatv1.TopicStats).GetScheduled,
			"Delayed messages that are not yet due."),
		newCounter("leat_topic_published_total", topicLabels, (*leatv1.TopicStats).GetPublished,
			"Messages stored."),
		newCounter("leat_topic_dropped_total", topicLabels, (*leatv1.TopicStats).GetDropped,
			"Messages dropped because the topic was full."),
	}
	topicMaxBytes = newGauge("leat_topic_max_bytes", topicLabels,
		func(topic service.TopicSummary) int64 { return topic.MaxBytes }, "Limit on the topic's stored bytes.")

	groupBacklog = newGauge("leat_group_backlog", groupLabels, service.GroupSummary.Backlog,
		"Messages ready or in flight.")
	groupSeries = []series[*leatv1.GroupStats]{
		newGauge("leat_group_in_flight", groupLabels, (*leatv1.GroupStats).GetInFlight,
			"Deliveries not yet settled."),
		newGauge("leat_group_retrying", groupLabels, (*leatv1.GroupStats).GetRetrying,
			"Messages waiting for a retry."),
		newGauge("leat_group_dead_letters", groupLabels, (*leatv1.GroupStats).GetDead,
			"Stored dead letters."),
		newGauge("leat_group_subscribers", groupLabels, (*leatv1.GroupStats).GetSubscribers,
			"Open streams, on all brokers."),
		newGauge("leat_group_oldest_unsettled_age_seconds", groupLabels,
			func(stats *leatv1.GroupStats) float64 { return stats.GetOldestUnsettledAge().AsDuration().Seconds() },
			"Age of the oldest ready, in-flight or retrying message."),
		newCounter("leat_group_acked_total", groupLabels, (*leatv1.GroupStats).GetAcked,
			"Messages acknowledged."),
		newCounter("leat_group_retried_total", groupLabels, (*leatv1.GroupStats).GetRetried,
			"Failed attempts that led to a retry."),
		newCounter("leat_group_dead_lettered_total", groupLabels, (*leatv1.GroupStats).GetDeadLettered,
			"Messages that became dead letters."),
		newCounter("leat_group_expired_total", groupLabels, (*leatv1.GroupStats).GetExpired,
			"Messages skipped because their ttl had expired."),
		newCounter("leat_group_dropped_total", groupLabels, (*leatv1.GroupStats).GetDropped,
			"Messages removed before the group had settled them."),
	}

	redisSeries = []series[*leatv1.GetStatusResponse]{
		newGauge("leat_redis_used_memory_bytes", nil, (*leatv1.GetStatusResponse).GetUsedMemoryBytes,
			"Memory in use, summed over all primaries."),
		newGauge("leat_redis_max_memory_bytes", nil, (*leatv1.GetStatusResponse).GetMaxMemoryBytes,
			"Sum of the primaries' maxmemory; 0 if one has no limit."),
		newGauge("leat_redis_replicas", nil, (*leatv1.GetStatusResponse).GetReplicas,
			"Minimum number of connected replicas over all primaries."),
	}

	redisUp     = newScalarGauge("leat_redis_up", "1 if this broker can reach Redis.")
	snapshotAge = newScalarGauge("leat_counts_age_seconds",
		"Age of the topic and group statistics. +Inf if this scrape has none.")
	omittedTopics = newScalarGauge("leat_omitted_topics",
		"Topics that have no series because of --metrics-limit.")
	omittedGroups = newScalarGauge("leat_omitted_groups",
		"Groups that have at most their backlog series because of --metrics-limit.")
	omittedBacklog = newScalarGauge("leat_omitted_backlog",
		"Backlog that is in no leat_group_backlog series because of --metrics-limit.")
	omittedDeadLetters = newScalarGauge("leat_omitted_dead_letters",
		"Dead letters that are in no leat_group_dead_letters series because of --metrics-limit.")
)

// collectSummaries sends the series of the limit topics with the most stored bytes and of the limit groups with the
// largest backlog, and the totals of what it omits. It reorders topics.
func collectSummaries(out chan<- prometheus.Metric, topics []service.TopicSummary, limit int) {
	var groups []service.GroupSummary
	for _, topic := range topics {
		groups = append(groups, topic.Groups...)
	}
	// Stable sorts keep ties in name order, so that successive scrapes select the same series.
	slices.SortStableFunc(groups, service.CompareByBacklog)
	slices.SortStableFunc(topics, func(a, b service.TopicSummary) int {
		return cmp.Compare(b.Stats.GetStoredBytes(), a.Stats.GetStoredBytes())
	})

	for _, topic := range topics[:min(limit, len(topics))] {
		out <- topicMaxBytes.newMetric(topic, topic.Name)
		for _, s := range topicSeries {
			out <- s.newMetric(topic.Stats, topic.Name)
		}
	}
	var omittedBacklogCount, omittedDeadLetterCount int64
	for rank, group := range groups {
		if rank/backlogLimitFactor < limit {
			out <- groupBacklog.newMetric(group, group.Topic, group.Name)
		} else {
			omittedBacklogCount += group.Backlog()
		}
		if rank >= limit {
			omittedDeadLetterCount += group.Stats.GetDead()
			continue
		}
		for _, s := range groupSeries {
			out <- s.newMetric(group.Stats, group.Topic, group.Name)
		}
	}
	out <- omittedTopics.newMetric(float64(max(0, len(topics)-limit)))
	out <- omittedGroups.newMetric(float64(max(0, len(groups)-limit)))
	out <- omittedBacklog.newMetric(float64(omittedBacklogCount))
	out <- omittedDeadLetters.newMetric(float64(omittedDeadLetterCount))
}
