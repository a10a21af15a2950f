# Prometheus alert rules for the metrics of pyloop.health.prometheus.Collector.
groups:
  - name: pyloop
    rules:
      - alert: EventLoopDelayHigh
        expr: >
          histogram_quantile(0.99, sum by (job, le) (rate(pyloop_delay_seconds_bucket[5m]))) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The event loop delay of {{ $labels.job }} has a p99 of {{ $value | humanizeDuration }}"
          description: The "pyloop" logger names the lines that blocked the loop.
      - alert: EventLoopPoolSaturated
        expr: min_over_time(pyloop_pool_queued[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Jobs of {{ $labels.instance }} have been waiting for the thread pool for 5 minutes"
