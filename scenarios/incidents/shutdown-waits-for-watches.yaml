# An apiserver that is asked to stop closes its port, and then waits for its open watches until its request timeout
# is up. That is a minute, and 20s here.
#
# Report: https://github.com/kubernetes/kubernetes/issues/131052
# Fails: recovery < 18s
# Cause: apiserver_down
# Fix: --set watch_grace=1s
version: 1
name: shutdown-waits-for-watches
description: A restart of the apiserver takes over a minute.
vars:
  watch_grace: 0s
cluster:
  control_planes: 1
  apiserver:
    args: [--request-timeout=20s, --shutdown-watch-termination-grace-period=$watch_grace]
  load_balancer: {preset: hardened}
load:
  api:
    requests: {rate: 10/s}
  caches:
    # Not through the load balancer, which would end their watches as it marks the backend down.
    informer: {count: 3, via: cp1}
phases:
  - name: restart
    for: 3s
    faults:
      - {kill: {node: cp1, process: apiserver, signal: TERM}, for: 1s}
    checks: [recovery < 18s]
