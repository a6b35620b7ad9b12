# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series: [{series: ratewell_store_up, values: 1x5 0x20}]
    alert_rule_test:
      - {eval_time: 4m, alertname: RatewellStoreDown}
      - eval_time: 20m
        alertname: RatewellStoreDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Redis or a node of it is down, so limits are not shared."}
  - interval: 1m
    input_series: [{series: ratewell_degraded_decisions_total, values: 0+60x25}]
    alert_rule_test:
      - {eval_time: 4m, alertname: RatewellDegraded}
      - eval_time: 20m
        alertname: RatewellDegraded
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The failure policy keeps answering in the place of Redis."}
  - interval: 1m
    input_series: [{series: ratewell_overrides_age_seconds, values: 0x5 60+60x20}]
    alert_rule_test:
      - {eval_time: 4m, alertname: RatewellOverridesNotRead}
      - eval_time: 20m
        alertname: RatewellOverridesNotRead
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "This server may miss blocks and overrides."}
  - interval: 1m
    input_series: [{series: ratewell_last_reload_failed, values: 0x5 1x20}]
    alert_rule_test:
      - {eval_time: 4m, alertname: RatewellReloadFailed}
      - eval_time: 20m
        alertname: RatewellReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The file on disk is not the one in force, and a restart would fail."}
  - interval: 1m
    input_series: [{series: ratewell_backlog_entries, values: 0x5 900x20}]
    alert_rule_test:
      - {eval_time: 4m, alertname: RatewellBacklog}
      - eval_time: 20m
        alertname: RatewellBacklog
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Usage is waiting for Redis, and is lost if this server ends first."}
  - interval: 1m
    input_series: [{series: ratewell_backlog_dropped_total, values: 0x15 70x10}]
    alert_rule_test:
      - {eval_time: 4m, alertname: RatewellBacklogDropped}
      - eval_time: 20m
        alertname: RatewellBacklogDropped
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The backlog is full, so usage is being lost."}
  - interval: 1m
    input_series: [{series: ratewell_store_data_losses_total, values: 0x15 1x10}]
    alert_rule_test:
      - {eval_time: 4m, alertname: RatewellStoreLostData}
      - eval_time: 20m
        alertname: RatewellStoreLostData
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Redis has lost data, so some keys have a fresh allowance."}
