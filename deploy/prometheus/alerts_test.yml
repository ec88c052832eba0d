# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: LeatBacklogHigh does not sum the backlog over brokers
    interval: 1m
    input_series:
      - {series: 'leat_group_backlog{job="leat",instance="a",topic="t",group="healthy"}', values: 50000x10}
      - {series: 'leat_group_backlog{job="leat",instance="b",topic="t",group="healthy"}', values: 50000x10}
      - {series: 'leat_group_backlog{job="leat",instance="a",topic="t",group="slow"}', values: 60000x10}
      - {series: 'leat_group_backlog{job="leat",instance="b",topic="t",group="slow"}', values: 60000x10}
    alert_rule_test:
      - {alertname: LeatBacklogHigh, eval_time: 4m}
      - alertname: LeatBacklogHigh
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: leat, topic: t, group: slow, severity: warning}
            exp_annotations: {summary: Group slow of t has a backlog of 60k. Add subscribers.}

  - name: LeatOldestUnsettled fires after ten minutes
    interval: 1m
    input_series:
      - {series: 'leat_group_oldest_unsettled_age_seconds{job="leat",topic="t",group="g"}', values: 0+60x15}
    alert_rule_test:
      - {alertname: LeatOldestUnsettled, eval_time: 10m}
      - alertname: LeatOldestUnsettled
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: leat, topic: t, group: g, severity: warning}
            exp_annotations: {summary: Group g of t has left a message unsettled for 12m 0s.}

  - name: LeatDeadLetters fires until they are removed, and LeatMessagesDropped for ten minutes
    interval: 1m
    input_series:
      - {series: 'leat_group_dead_letters{job="leat",topic="t",group="g"}', values: 0 3 3 0}
      - {series: 'leat_group_dropped_total{job="leat",topic="t",group="g"}', values: 5 5 9x20}
    alert_rule_test:
      - alertname: LeatDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: leat, topic: t, group: g, severity: warning}
            exp_annotations: {summary: Group g of t has 3 dead letters. Redrive or delete them.}
      - {alertname: LeatDeadLetters, eval_time: 3m}
      - {alertname: LeatMessagesDropped, eval_time: 1m}
      - alertname: LeatMessagesDropped
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: leat, topic: t, group: g, severity: warning}
            exp_annotations: {summary: Messages of t were removed before group g had settled them.}
      - {alertname: LeatMessagesDropped, eval_time: 15m}

  - name: the capacity alerts fire, except for a Redis without maxmemory
    interval: 1m
    input_series:
      - {series: 'leat_redis_used_memory_bytes{job="capped"}', values: 70x10}
      - {series: 'leat_redis_max_memory_bytes{job="capped"}', values: 100x10}
      - {series: 'leat_redis_used_memory_bytes{job="uncapped"}', values: 70x10}
      - {series: 'leat_redis_max_memory_bytes{job="uncapped"}', values: 0x10}
      - {series: 'leat_topic_stored_bytes{job="capped",topic="t"}', values: 90x10}
      - {series: 'leat_topic_max_bytes{job="capped",topic="t"}', values: 100x10}
    alert_rule_test:
      - alertname: LeatRedisMemoryHigh
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: capped, severity: critical}
            exp_annotations: {summary: Redis uses 70% of its maxmemory. leat rejects publishes from 75%.}
      - alertname: LeatTopicNearlyFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: capped, topic: t, severity: warning}
            exp_annotations: {summary: Topic t stores 90% of its max_bytes.}

  - name: missing data raises an alert
    interval: 1m
    input_series:
      - {series: 'leat_redis_up{job="one",instance="a"}', values: 0x10}
      - {series: 'leat_redis_up{job="one",instance="b"}', values: 1x10}
      - {series: 'leat_counts_age_seconds{job="one",instance="a"}', values: 900x10}
      - {series: 'leat_counts_age_seconds{job="one",instance="b"}', values: 0x10}
      - {series: 'leat_counts_age_seconds{job="two",instance="c"}', values: 900x10}
      - {series: 'leat_omitted_backlog{job="one"}', values: 0x10}
      - {series: 'leat_omitted_dead_letters{job="one"}', values: 4x10}
    alert_rule_test:
      - alertname: LeatRedisUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: one, instance: a, severity: critical}
            exp_annotations: {summary: Broker a cannot reach Redis.}
      - alertname: LeatCountsStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: two, severity: warning}
            exp_annotations:
              summary: No broker has current topic and group statistics, so the alerts on them cannot fire.
      - alertname: LeatTroubleOmitted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: one, severity: warning}
            exp_annotations: {summary: Some groups with a backlog or dead letters have no series. Raise --metrics-limit.}
