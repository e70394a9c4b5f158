# Clients keep one HTTP/2 connection for good. Those that left an apiserver never come back to it, however loaded the
# others are; in the report they stayed through answers of 429. The fix, which came later, makes the apiserver ask a
# share of its clients to connect anew.
#
# Report: https://github.com/kubernetes/kubernetes/issues/48610
# Fails: requests{node=cp2} > 20
# Cause: apiserver_down
# Fix: --set goaway_chance=0.02
version: 1
name: no-rebalance
description: A restarted apiserver gets no clients back.
vars:
  goaway_chance: 0
cluster:
  control_planes: 2
  apiserver:
    args: [--goaway-chance=$goaway_chance]
  load_balancer: {preset: hardened}
load:
  api:
    requests: {rate: 100/s, clients: 4}
phases:
  - name: restart
    for: 2s
    faults:
      - restart: {node: cp2, process: apiserver}
  - name: after
    for: 8s
    checks: ["requests{node=cp2} > 20"]
