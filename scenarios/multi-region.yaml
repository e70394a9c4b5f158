# Far apart, every write and every consistent read costs a round trip through the leader's node, and two
# through a follower's.
version: 1
name: multi-region
description: Control planes in three regions, one of which is then cut off.
vars:
  rtt: 50ms
  client_rtt: 20ms
cluster:
  etcd:
    args: [--pre-vote=true]
environment:
  profile: multi-region
  peer_rtt: $rtt
  client_rtt: $client_rtt
load:
  api:
    requests: {rate: 60/s}
  informers:
    watch: {count: 3}
  controller:
    lease: {}
phases:
  - name: steady
    for: 8s
    checks: [errors == 0, latency.p99 < 1s, watch.lag.p99 < 1s]
  - name: region-lost
    for: 8s
    faults:
      - partition: {between: [follower, [control-planes, lb]]}
    checks: [write_gap < 5s, recovery < 20s]
  - name: recovery
    for: 5s
    checks: [etcd.leader_changes == 0]
