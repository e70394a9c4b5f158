# One more column for the table of lb-failover. After that scenario's faults no client would be left on this node.
vars: {kind: haproxy, preset: stock}
cluster:
  load_balancer: {kind: $kind, preset: $preset}
load:
  kept:
    requests: {rate: 20/s}
  new:
    requests: {rate: 20/s, connections: new}
phases:
  - name: powered off
    for: 20s
    faults:
      - power_off: {node: cp2}
