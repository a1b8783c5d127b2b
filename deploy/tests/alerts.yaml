# For `promtool test rules`. Each alert must fire in the namespace `ill`, and not in `well`.
rule_files: [../helm/threadle/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="threadle", instance="a:1", namespace="ill"}'
        values: 0+0x60
      - series: 'up{job="threadle", instance="a:1", namespace="well"}'
        values: 1+0x60
    alert_rule_test:
      - alertname: ThreadleReplicaDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: { job: threadle, instance: "a:1", namespace: ill, severity: warning }
            exp_annotations:
              summary: "a:1 does not answer scrapes."

  - interval: 1m
    input_series:
      - series: 'threadle_unreadable_stores{pod="a", namespace="ill"}'
        values: 1+0x60
      - series: 'threadle_unreadable_stores{pod="b", namespace="ill"}'
        values: 1+0x60
      - series: 'threadle_unreadable_stores{pod="a", namespace="well"}'
        values: 1+0x60
      - series: 'threadle_unreadable_stores{pod="b", namespace="well"}'
        values: 0+0x60
    alert_rule_test:
      - alertname: ThreadleStoreUnreadable
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: ill, severity: critical }
            exp_annotations:
              summary: "No replica of a service can read its database."

  - interval: 1m
    input_series:
      - series: 'threadle_commit_failures_total{namespace="ill"}'
        values: 0+1x60
      - series: 'threadle_commit_failures_total{namespace="well"}'
        values: 7+0x60
    alert_rule_test:
      - alertname: ThreadleCommitsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: ill, severity: critical }
            exp_annotations:
              summary: "The ledger refuses writes. Its disk may be full."

  - interval: 1m
    input_series:
      - series: 'threadle_commit_seconds_bucket{le="0.25", namespace="ill"}'
        values: 0+900x60
      - series: 'threadle_commit_seconds_bucket{le="1.0", namespace="ill"}'
        values: 0+1000x60
      - series: 'threadle_commit_seconds_bucket{le="+Inf", namespace="ill"}'
        values: 0+1000x60
      - series: 'threadle_commit_seconds_bucket{le="0.25", namespace="well"}'
        values: 0+999x60
      - series: 'threadle_commit_seconds_bucket{le="1.0", namespace="well"}'
        values: 0+1000x60
      - series: 'threadle_commit_seconds_bucket{le="+Inf", namespace="well"}'
        values: 0+1000x60
    alert_rule_test:
      - alertname: ThreadleCommitsSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: ill, severity: warning }
            exp_annotations:
              summary: "One commit in a hundred takes over 250 ms, and every step waits for one."

  - interval: 1m
    input_series:
      - series: 'threadle_calls_total{code="NotFound", namespace="ill"}'
        values: 0+90x60
      - series: 'threadle_calls_total{code="Unavailable", namespace="ill"}'
        values: 0+10x60
      - series: 'threadle_calls_total{code="NotFound", namespace="well"}'
        values: 0+99x60
      - series: 'threadle_calls_total{code="Unavailable", namespace="well"}'
        values: 0+1x60
    alert_rule_test:
      - alertname: ThreadleCallsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: ill, severity: critical }
            exp_annotations:
              summary: "Over 5% of calls fail through no fault of their callers."

  - interval: 1m
    input_series:
      - series: 'threadle_calls_total{code="ResourceExhausted", namespace="ill"}'
        values: 0+1x60
      - series: 'threadle_calls_total{code="ResourceExhausted", namespace="well"}'
        values: 7+0x60
    alert_rule_test:
      - alertname: ThreadleOverloaded
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: ill, severity: warning }
            exp_annotations:
              summary: "Calls are refused for lack of room. Add replicas, or empty a full mailbox."

  - interval: 1m
    input_series:
      - series: 'threadle_queue_depth{queue="worker", agent="reviewer", namespace="ill"}'
        values: 3+0x60
      - series: 'threadle_queue_depth{queue="worker", agent="reviewer", namespace="well"}'
        values: 3+0x30 0 3+0x30
    alert_rule_test:
      - alertname: ThreadleQueueStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: { queue: worker, agent: reviewer, namespace: ill, severity: warning }
            exp_annotations:
              summary: "Work has waited in the queue worker for 15 minutes."

  - interval: 1m
    input_series:
      - series: 'threadle_turns_total{agent="local", outcome="replied", namespace="ill"}'
        values: 0+6x60
      - series: 'threadle_turns_total{agent="local", outcome="transient", namespace="ill"}'
        values: 0+4x60
      - series: 'threadle_turns_total{agent="local", outcome="replied", namespace="well"}'
        values: 0+9x60
      - series: 'threadle_turns_total{agent="local", outcome="transient", namespace="well"}'
        values: 0+1x60
    alert_rule_test:
      - alertname: ThreadleTurnsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { agent: local, namespace: ill, severity: warning }
            exp_annotations:
              summary: "Over a quarter of the turns of local fail."

  - interval: 1m
    input_series:
      - series: 'threadle_bus_dead_letters{namespace="ill"}'
        values: 1+0x60
      - series: 'threadle_bus_dead_letters{namespace="well"}'
        values: 0+0x60
    alert_rule_test:
      - alertname: ThreadleDeadLetters
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: ill, severity: warning }
            exp_annotations:
              summary: "Messages ran out of retries. `threadle bus dead list` shows them."

  - interval: 1m
    input_series:
      - series: 'threadle_bus_deepest_mailbox{namespace="ill"}'
        values: 90000+0x60
      - series: 'threadle_bus_deepest_mailbox{namespace="well"}'
        values: 50000+0x60
    alert_rule_test:
      - alertname: ThreadleMailboxFilling
        eval_time: 40m
        exp_alerts:
          - exp_labels: { namespace: ill, severity: warning }
            exp_annotations:
              summary: "A mailbox nears the default limit of 100,000 messages."
