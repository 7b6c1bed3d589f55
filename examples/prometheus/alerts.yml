groups:
  - name: interlock
    rules:
      - alert: LockLost
        # The second half catches the first loss, which creates the series.
        expr: increase(interlock_losses_total[10m]) > 0 or (interlock_losses_total unless interlock_losses_total offset 10m)
        labels: {severity: page}
        annotations:
          summary: A lease on {{ $labels.backend }} ended while its work was running.
      - alert: LockStoreFailing
        expr: sum by (instance, backend) (rate(interlock_store_errors_total[2m])) > 0.1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: Calls to {{ $labels.backend }} keep failing.
      - alert: LockBreakerOpen
        expr: interlock_breaker_state > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: The breaker on {{ $labels.backend }} has not closed.
      - alert: LockRenewalsSlow
        # A renewal gets TTL/5, which is 2 s at the default TTL.
        expr: histogram_quantile(0.99, sum by (le, backend) (rate(interlock_renewal_duration_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Renewals on {{ $labels.backend }} are close to timing out.
      - alert: LockWaitersStuck
        expr: |
          sum by (instance) (min_over_time(interlock_waiters[10m])) > 0
          unless sum by (instance) (increase(interlock_wait_duration_seconds_count{outcome="acquired"}[10m])) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Calls are waiting and none has been granted. Run interlock status.
