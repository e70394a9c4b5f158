# Two load balancers behind one address that keepalived moves. Compare: chaos sweep vip-failover --vary preset=stock,hardened
version: 1
name: vip-failover
description: The holder of the shared address is powered off, and then loses only its load balancer.
vars:
  kind: haproxy
  preset: stock
cluster:
  load_balancer: {kind: $kind, preset: $preset, replicas: 2}
load:
  kept:
    requests: {rate: 20/s, timeout: 2s}
  new:
    requests: {rate: 20/s, connections: new, timeout: 2s}
phases:
  - name: baseline
    for: 2s
    checks: [errors == 0]
  - name: powered off
    for: 8s
    faults:
      - power_off: {node: vip-holder}
  - name: crashed
    for: 8s
    faults:
      - kill: {node: vip-holder, process: master}
checks: [vip.gap < 5s, vip.holders == 1]
