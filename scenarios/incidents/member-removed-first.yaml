# Cluster API removed a machine's etcd member before anything had told its apiserver, which uses only that member. The
# apiserver went on taking requests, and they hung. The fix that was proposed is to drain it first.
#
# Report: https://github.com/kubernetes-sigs/cluster-api/issues/10934
# Fails: errors == 0
# Cause: member_unreachable
# Fix: --set weight=0
version: 1
name: member-removed-first
description: Each replacement of a node hangs requests.
vars:
  weight: 1
load:
  new:
    requests: {rate: 10/s, connections: new, timeout: 3s}
phases:
  - name: scale-down
    for: 5s
    faults:
      - sequence:
          - reload: {weights: {cp3: $weight}}
          - {leave: {node: cp3}, at: 1s}
          - {reload: {backends: [cp1, cp2]}, at: 3s}
    checks: [errors == 0]
