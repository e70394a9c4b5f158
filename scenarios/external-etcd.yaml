# kubeadm's other topology: etcd has nodes of its own, and each apiserver spreads its requests over all members.
# So a follower that hangs stalls a share of the requests through every apiserver, and no load balancer can route
# around it. With stacked etcd only that node's apiserver would suffer.
version: 1
name: external-etcd
description: What the loss of an external etcd's leader or follower costs API clients.
vars:
  rtt: 2ms
  rate: 50/s
cluster:
  control_planes: 2
  etcd: {external: 3}
environment:
  peer_rtt: $rtt
load:
  api:
    requests: {rate: $rate}
  informers:
    watch: {count: 2}
phases:
  - name: baseline
    for: 3s
    checks: [errors == 0, latency.p99 < 1s]
  - name: leader-moved
    for: 2s
    faults:
      - move_leader: {}
    checks: [etcd.leader_changes >= 1, write_gap < 3s]
  - name: leader-killed
    for: 5s
    faults:
      - kill: {node: leader}
    checks: [etcd.leader_changes >= 1, write_gap < 10s, recovery < 20s]
  - name: follower-frozen
    for: 4s
    faults:
      - freeze: {node: follower}
    checks: [write_gap < 3s, recovery < 20s]
  - name: recovery
    for: 3s
    checks: [errors == 0, latency.p99 < 1s]
