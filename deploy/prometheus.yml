global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: adshard
    authorization:
      # From `adshard token issue prometheus --role monitor`
      credentials_file: adshard.token
    static_configs:
      - targets: ["127.0.0.1:9080"]
