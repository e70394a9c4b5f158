# What the load balancer's settings are worth when a backend goes, for clients that keep their connections and for
# those that make new ones. To compare:
#   chaos sweep lb-failover --vary kind=haproxy,nginx,envoy --vary preset=stock,hardened
version: 1
name: lb-failover
description: A graceful restart, a killed apiserver, a frozen one, and reloads.
vars:
  kind: haproxy
  preset: hardened
cluster:
  apiserver:
    args: [--shutdown-delay-duration=10s]
  load_balancer: {kind: $kind, preset: $preset}
load:
  kept:
    requests: {rate: 20/s}
  new:
    requests: {rate: 20/s, connections: new}
phases:
  - name: frozen
    for: 20s
    faults:
      - freeze: {node: cp1, process: apiserver}
  - name: restart
    for: 20s
    faults:
      - kill: {node: cp2, process: apiserver, signal: TERM}
  - name: killed
    for: 20s
    faults:
      - kill: {node: cp3, process: apiserver}
  - name: reloads
    # Long enough for an old worker to be ended after 10 s.
    for: 15s
    faults:
      - reload: {}
        every: 1500ms
checks: [error_rate < 2%]
