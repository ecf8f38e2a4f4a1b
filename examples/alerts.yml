# Prometheus alerts on the metrics of `brickctl serve --metrics`. List this file under `rule_files`.
groups:
  - name: brick
    rules:
      - record: run:brick_step_seconds:mean5m
        expr: |
          sum by (run) (rate(brick_step_duration_seconds_sum{run!=""}[5m]))
            / sum by (run) (rate(brick_step_duration_seconds_count{run!=""}[5m]) > 0)

      # The share of its time that a rank does not spend in collectives, which is where ranks wait.
      - record: run_rank:brick_own_time:ratio5m
        expr: |
          sum by (run, rank) (rate(brick_device_seconds_total{rank!="", state!="communication"}[5m]))
            / (sum by (run, rank) (rate(brick_device_seconds_total{rank!=""}[5m])) > 0)

      - alert: BrickSlowerStep
        expr: |
          run:brick_step_seconds:mean5m
            / quantile_over_time(0.5, run:brick_step_seconds:mean5m[1h] offset 10m) > 1.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Steps of {{ $labels.run }} take {{ $value | humanizePercentage }} of their usual time'
          description: The line CHANGE of `brickctl report` says when that began, and what grew.

      # The lower quartile stands for the ranks that wait, also in a job of two.
      - record: run_rank:brick_lead:ratio5m
        expr: |
          run_rank:brick_own_time:ratio5m
            - on (run) group_left quantile by (run) (0.25, run_rank:brick_own_time:ratio5m)

      # A pipeline's busiest stage leads too, but with many ranks, and from the start.
      - alert: BrickStraggler
        expr: |
          run_rank:brick_lead:ratio5m > 0.15 and on (run) (
            count by (run) (run_rank:brick_lead:ratio5m > 0.15)
              <= clamp(count by (run) (run_rank:brick_lead:ratio5m) / 10, 1, 8))
          or run_rank:brick_lead:ratio5m - quantile_over_time(0.5, run_rank:brick_lead:ratio5m[1h] offset 10m) > 0.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The other ranks of {{ $labels.run }} wait for rank {{ $labels.rank }}'
          description: Run `brickctl report` on the job for the cause. An uneven pipeline stage of few ranks looks the same.

      - alert: BrickHang
        expr: time() - min by (run) (brick_overdue_since_timestamp_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: 'GPU work of {{ $labels.run }} has not finished for {{ $value | humanizeDuration }}'
          description: The unfinished launches of `brickctl report` name the kernels and their lines.

      # A series that is new has no increase yet.
      - alert: BrickLostEvents
        expr: |
          sum by (run, reason) (
            increase(brick_lost_events_total{run!=""}[10m]) > 0
              or (brick_lost_events_total{run!=""} > 0 unless brick_lost_events_total offset 10m))
        labels: {severity: warning}
        annotations:
          summary: 'brick has lost events of {{ $labels.run }}: {{ $labels.reason }}'
          description: The warnings of `brickctl report` say which figures that spoils.
