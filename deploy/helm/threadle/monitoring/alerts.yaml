# Prometheus alert rules. A figure that is read from a store is the same on every replica, so those
# take the largest and never the sum.
groups:
  - name: threadle
    rules:
      - alert: ThreadleReplicaDown
        expr: up{job=~".*threadle.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: ThreadleStoreUnreadable
        expr: min by (namespace, container) (threadle_unreadable_stores) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica of a service can read its database.

      - alert: ThreadleCommitsFailing
        expr: sum by (namespace) (rate(threadle_commit_failures_total[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The ledger refuses writes. Its disk may be full.

      - alert: ThreadleCommitsSlow
        expr: >-
          histogram_quantile(0.99, sum by (namespace, le) (rate(threadle_commit_seconds_bucket[5m])))
          > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One commit in a hundred takes over 250 ms, and every step waits for one.

      - alert: ThreadleCallsFailing
        expr: >-
          sum by (namespace) (rate(threadle_calls_total{code=~"Internal|Unavailable|DataLoss"}[5m]))
          / sum by (namespace) (rate(threadle_calls_total[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of calls fail through no fault of their callers.

      - alert: ThreadleOverloaded
        expr: sum by (namespace) (rate(threadle_calls_total{code="ResourceExhausted"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Calls are refused for lack of room. Add replicas, or empty a full mailbox.

      - alert: ThreadleQueueStuck
        expr: max by (namespace, queue, agent) (threadle_queue_depth) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Work has waited in the queue {{ $labels.queue }} for 15 minutes."

      - alert: ThreadleTurnsFailing
        expr: >-
          sum by (namespace, agent) (rate(threadle_turns_total{outcome=~"failed|transient"}[15m]))
          / sum by (namespace, agent) (rate(threadle_turns_total[15m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of the turns of {{ $labels.agent }} fail."

      - alert: ThreadleDeadLetters
        expr: max by (namespace) (threadle_bus_dead_letters) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Messages ran out of retries. `threadle bus dead list` shows them.

      - alert: ThreadleMailboxFilling
        expr: max by (namespace) (threadle_bus_deepest_mailbox) > 80000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A mailbox nears the default limit of 100,000 messages.
