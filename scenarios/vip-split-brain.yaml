# Replicas that cannot hear each other both take the shared address. A firewall that drops VRRP is enough.
version: 1
name: vip-split-brain
description: VRRP is cut between two load balancers, and both hold the address until it is back.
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
    checks: [vip.holders == 1, errors == 0]
  - name: split
    for: 8s
    faults:
      - partition: {between: lb}
    checks: [vip.holders == 2]
  - name: healed
    for: 2s
    checks: [vip.holders == 1, "errors{load=new} == 0"]
