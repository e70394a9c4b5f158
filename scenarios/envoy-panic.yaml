# With fewer than half of its backends healthy, Envoy stops trusting its checks and uses the dead ones too.
# To see that, as kind sets it up: chaos run envoy-panic --set preset=stock
version: 1
name: envoy-panic
description: Two of three apiservers are down behind Envoy, and the third could serve every client.
vars:
  preset: hardened
cluster:
  load_balancer: {kind: envoy, preset: $preset}
load:
  new:
    requests: {rate: 20/s, connections: new}
phases:
  - name: two down
    for: 12s
    faults:
      - kill: {node: [cp2, cp3], process: apiserver}
    checks: [lb.backends_up == 1, error_rate < 10%]
