# Each apiserver in turn is stopped gracefully, and comes back as the next minor version. It needs both:
#   chaos tools install --kubernetes 1.33 --keep-default
#   chaos tools install --kubernetes 1.34 --keep-default
# Try your new flags. A bad one fails the run at the first node: --set 'args=[--no-such-flag]'
version: 1
name: rolling-upgrade
description: The apiservers go from one minor version to the next, one at a time.
vars:
  from: "1.33"
  to: "1.34"
  args: []
cluster:
  apiserver:
    version: $from
    args: [--shutdown-delay-duration=1s, --shutdown-watch-termination-grace-period=2s]
  load_balancer: {preset: hardened}
load:
  api:
    requests: {rate: 30/s}
  caches:
    informer: {count: 3}
phases:
  - name: baseline
    for: 2s
    checks: [errors == 0]
  - name: upgrade
    for: 20s
    faults:
      - restart: {node: control-planes, process: apiserver, version: $to, args: $args}
    checks: [error_rate < 5%, write_gap < 5s, recovery < 20s, informer.stale < 30s]
