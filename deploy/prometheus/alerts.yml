# Every broker of an installation reports the same topic, group and Redis metrics,
# so these rules take the max over brokers. Give each installation its own job.
groups:
  - name: leat
    rules:
      - alert: LeatBacklogHigh
        expr: max by (job, topic, group) (leat_group_backlog) > 50000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Group {{ $labels.group }} of {{ $labels.topic }} has a backlog of {{ $value | humanize }}. Add subscribers.

      - alert: LeatOldestUnsettled
        expr: max by (job, topic, group) (leat_group_oldest_unsettled_age_seconds) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            Group {{ $labels.group }} of {{ $labels.topic }} has left a message unsettled for {{ $value | humanizeDuration }}.

      - alert: LeatDeadLetters
        expr: max by (job, topic, group) (leat_group_dead_letters) > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            Group {{ $labels.group }} of {{ $labels.topic }} has {{ $value }} dead letters. Redrive or delete them.

      - alert: LeatMessagesDropped
        expr: max by (job, topic, group) (increase(leat_group_dropped_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages of {{ $labels.topic }} were removed before group {{ $labels.group }} had settled them.

      - alert: LeatTopicNearlyFull
        expr: max by (job, topic) (leat_topic_stored_bytes / leat_topic_max_bytes) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Topic {{ $labels.topic }} stores {{ $value | humanizePercentage }} of its max_bytes.

      - alert: LeatRedisMemoryHigh
        expr: max by (job) (leat_redis_used_memory_bytes / (leat_redis_max_memory_bytes > 0)) > 0.6
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis uses {{ $value | humanizePercentage }} of its maxmemory. leat rejects publishes from 75%.

      - alert: LeatRedisUnreachable
        expr: leat_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Broker {{ $labels.instance }} cannot reach Redis.

      - alert: LeatCountsStale
        expr: min by (job) (leat_counts_age_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No broker has current topic and group statistics, so the alerts on them cannot fire.

      - alert: LeatTroubleOmitted
        expr: max by (job) (leat_omitted_backlog + leat_omitted_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some groups with a backlog or dead letters have no series. Raise --metrics-limit.
