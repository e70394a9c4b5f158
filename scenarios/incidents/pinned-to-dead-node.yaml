# A control plane died without closing its connections. The load balancer marked it down, and the clients that were
# connected to it stayed there. `hardened` checks faster, and has `on-marked-down shutdown-sessions`.
#
# Report: https://github.com/kubernetes/kubernetes/issues/77658
# Fails: error_rate < 12%
# Cause: apiserver_down
# Fix: --set preset=hardened
version: 1
name: pinned-to-dead-node
description: Clients stay on a backend that is marked down.
vars:
  preset: stock
cluster:
  load_balancer: {preset: $preset}
load:
  kept:
    requests: {rate: 30/s, timeout: 2s}
phases:
  - name: frozen
    for: 14s
    faults:
      - freeze: {node: cp3}
    # A third of the clients are on that node.
    checks: [lb.backends_up <= 2, error_rate < 12%]
