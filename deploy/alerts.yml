groups:
  - name: adshard
    rules:
      - alert: AdshardDown
        expr: up{job="adshard"} == 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "The server does not answer" }
      - alert: AdshardShardFailed
        expr: adshard_starts_after_failure > 0 and adshard_uptime_seconds < 1800
        labels: { severity: page }
        annotations: { summary: "A shard died or stalled, and the server started again; see its log" }
      - alert: AdshardCertificateUnusable
        expr: adshard_certificate_unusable == 1
        for: 2m
        labels: { severity: page }
        annotations: { summary: "The old certificate is still served, but the next start will fail; mend its files" }
      - alert: AdshardJournalFailing
        expr: adshard_shard_journal_failing == 1
        for: 0m
        labels: { severity: page }
        annotations: { summary: "Events cannot be recorded, so paid ads have stopped" }
      - alert: AdshardDiskFilling
        expr: adshard_disk_free_bytes < 2e9 or predict_linear(adshard_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: { severity: page }
        annotations: { summary: "The data folder's disk is nearly full" }
      - alert: AdshardErrors
        expr: sum by (instance) (rate(adshard_shard_errors_total[5m])) / sum by (instance) (rate(adshard_shard_requests_total[5m])) > 0.001
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Requests are failing" }
      - alert: AdshardOverloaded
        expr: adshard_shard_shed_share > 0.01
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Shard {{ $labels.shard }} refuses requests; try `adshard shard rebalance`" }
      - alert: AdshardFillDropped
        expr: sum by (instance) (rate(adshard_shard_filled_total[15m])) / sum by (instance) (rate(adshard_shard_decisions_total[15m])) < 0.7 * sum by (instance) (rate(adshard_shard_filled_total[15m] offset 1d)) / sum by (instance) (rate(adshard_shard_decisions_total[15m] offset 1d))
        for: 15m
        labels: { severity: page }
        annotations: { summary: "The fill rate is far below that of yesterday; see `adshard version list`" }
      - alert: AdshardSpendDropped
        expr: sum by (instance) (rate(adshard_slot_spend_total[30m])) < 0.5 * sum by (instance) (rate(adshard_slot_spend_total[30m] offset 1w))
        for: 30m
        labels: { severity: ticket }
        annotations: { summary: "Spend is under half of that of last week" }
      - alert: AdshardDspCutOff
        expr: adshard_dsp_open_breakers > 0
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.dsp }} keeps failing, and is not being asked" }
      - alert: AdshardUserMemory
        expr: adshard_shard_user_bytes / on (instance) group_left adshard_user_memory_limit_bytes > 0.75
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "Raise --user-memory before capped ads are skipped" }
      - alert: AdshardImportFailed
        expr: adshard_failed_imports > 0
        for: 30m
        labels: { severity: ticket }
        annotations: { summary: "A list cannot be read; see `adshard audience list`" }
      - alert: AdshardApprovalWaiting
        expr: adshard_changes_waiting > 0
        for: 4h
        labels: { severity: ticket }
        annotations: { summary: "A change waits for approval; see `adshard change list`" }
