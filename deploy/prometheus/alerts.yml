groups:
  - name: ratewell
    rules:
      - alert: RatewellDown
        expr: up{job="ratewell"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach this server, or its token is refused.
      - alert: RatewellStoreDown
        expr: ratewell_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis or a node of it is down, so limits are not shared.
      - alert: RatewellDegraded
        expr: rate(ratewell_degraded_decisions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The failure policy keeps answering in the place of Redis.
      - alert: RatewellBacklog
        expr: ratewell_backlog_entries > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Usage is waiting for Redis, and is lost if this server ends first.
      - alert: RatewellBacklogDropped
        expr: increase(ratewell_backlog_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The backlog is full, so usage is being lost.
      - alert: RatewellStoreLostData
        expr: increase(ratewell_store_data_losses_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Redis has lost data, so some keys have a fresh allowance.
      - alert: RatewellOverridesNotRead
        expr: ratewell_overrides_loaded == 0 or ratewell_overrides_age_seconds > 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: This server may miss blocks and overrides.
      - alert: RatewellReloadFailed
        expr: ratewell_last_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The file on disk is not the one in force, and a restart would fail.
      - alert: RatewellQueueTimeouts
        expr: rate(ratewell_queue_timeouts_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More requests arrive than Redis can decide.
      - alert: RatewellSlowStore
        expr: histogram_quantile(0.99, rate(ratewell_decision_duration_seconds_bucket[5m])) > 0.05 and rate(ratewell_shed_requests_total[5m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Decisions take over half of the default deadline, so Redis is far away or nearly saturated.
      - alert: RatewellFlood
        expr: rate(ratewell_shed_requests_total[5m]) > 1000
        for: 10m
        labels: {severity: info}
        annotations:
          summary: A denied caller is flooding. Decisions are still right.
      - alert: RatewellEvictions
        expr: rate(ratewell_evictions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The cap of --max-keys is too low, or someone is inventing keys.
