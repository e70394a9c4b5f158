# Each control plane is replaced by a new machine, in Cluster API's order. The report gives each step's cost to the
# clients. A weight of 0 moves no connection that exists: see what that costs with --set hard_stop_after=10m
version: 1
name: replace-node
description: All three control planes are replaced under load, as Cluster API does it.
vars:
  hard_stop_after: 1s
cluster:
  load_balancer:
    preset: hardened
    append: "global\n  hard-stop-after $hard_stop_after"
load:
  api:
    requests: {rate: 30/s, mix: {update: 5, get: 3, list: 1, create: 1}}
  watches:
    watch: {count: 3}
  caches:
    informer: {count: 3}
phases:
  - name: baseline
    for: 2s
    checks: [errors == 0]
  - name: cp1-to-cp4
    for: 12s
    faults:
      - sequence:
          - reload: {backends: [cp1, cp2, cp3, cp4]}
          - {join: {node: cp4}, at: 1s}
          # Only a machine that leads etcd has to hand over. cp1 does, and then cp4.
          - {move_leader: {to: cp4}, at: 1s}
          - {reload: {weights: {cp1: 0}}, at: 1s}
          - {leave: {node: cp1}, at: 2s}
          - {power_off: {node: cp1, for_good: true}, at: 1s}
          - {reload: {backends: [cp2, cp3, cp4]}, at: 1s}
  - name: cp2-to-cp5
    for: 12s
    faults:
      - sequence:
          - reload: {backends: [cp2, cp3, cp4, cp5]}
          - {join: {node: cp5}, at: 1s}
          - {reload: {weights: {cp2: 0}}, at: 1s}
          - {leave: {node: cp2}, at: 2s}
          - {power_off: {node: cp2, for_good: true}, at: 1s}
          - {reload: {backends: [cp3, cp4, cp5]}, at: 1s}
  - name: cp3-to-cp6
    for: 12s
    faults:
      - sequence:
          - reload: {backends: [cp3, cp4, cp5, cp6]}
          - {join: {node: cp6}, at: 1s}
          - {reload: {weights: {cp3: 0}}, at: 1s}
          - {leave: {node: cp3}, at: 2s}
          - {power_off: {node: cp3, for_good: true}, at: 1s}
          - {reload: {backends: [cp4, cp5, cp6]}, at: 1s}
checks: [lost_writes == 0, error_rate < 5%, write_gap < 5s, informer.stale < 30s]
